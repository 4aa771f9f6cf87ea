"""Requests and tasks, as the public API returns them."""

import os
from typing import Annotated, Any, Final, Literal
from urllib.parse import unquote, urlsplit

from msgspec import UNSET, Meta, Struct, UnsetType

from hookrun.protocol.dto import CreatedBy, ErrorDescriptor, TaskKind, TaskSnapshot, TaskType
from hookrun.protocol.limits import ID_BYTES
from hookrun.protocol.records import Record
from hookrun.protocol.text import well_formed

Status = Literal["queued", "finalizing", "completed", "error"]
FinalizeMode = Literal["move", "link", "copy", "in_place"]
# No control characters, and no lone surrogates, which neither SQLite nor a guest can take.
TaskId = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=ID_BYTES,
        pattern=r"^[^\x00-\x1f\x7f\ud800-\udfff]*\Z",
        description=f"1 to {ID_BYTES} characters, none of them a control character",
    ),
]
# Plugin id, then key.
Metadata = dict[str, dict[str, Any]]
# The code that plugins know for a failure that has none of its own.
TASK_ERROR: Final = "TASK_ERROR"


def new_task_id() -> str:
    return os.urandom(12).hex()


class Notice(Record, frozen=True, kw_only=True):
    """Something that went wrong without stopping the work, such as an isolated plugin failure."""

    code: str
    message: str
    plugin_id: str | None = None


class Concern(Notice, frozen=True, kw_only=True):
    """Something that needs a person. Its message says what to do."""

    # How many deliveries it is about, if any.
    count: int = 0
    # In the host's list, the named tenant that it is about.
    tenant: str | None = None


class Transfer(Record, frozen=True, kw_only=True):
    downloaded_bytes: int
    uploaded_bytes: int = 0
    # What the whole download would have been.
    total_bytes: int | None = None


class TaskError(Record, frozen=True, kw_only=True):
    code: str
    message: str
    plugin_id: str | None = None
    # How far the transfer had got, if its caller said. Otherwise the task's size is what arrived.
    transfer: Transfer | UnsetType = UNSET

    def descriptor(self) -> ErrorDescriptor:
        """What guests are told, which includes nothing of another plugin."""
        message = "A plugin failed." if self.plugin_id else self.message
        return ErrorDescriptor(code=self.code, message=message)


class Request(Record, frozen=True, kw_only=True):
    """What to download, after every `beforeCreate` plugin has had its say."""

    uris: list[str]
    source_url: str
    save_dir: str
    filename: str | None = None
    headers: list[tuple[str, str]] = []
    proxy: str | None = None
    connections: int | None = None
    created_by: CreatedBy = "api"
    metadata: Metadata = {}
    warnings: list[Notice] = []


class Task(Request, frozen=True, kw_only=True):
    id: str
    status: Status
    type: TaskType = "http"
    kind: TaskKind = "direct"
    category: str | None = None
    info_hash: str | None = None
    # That of its last finalize. Under any but `move`, the download must stay where it is.
    mode: FinalizeMode = "move"
    # Where the bytes are: the final place once completed.
    file_path: str | None = None
    # The caller's list of a multi-file task's files, rebased when `file_path` moves.
    files: list[str] = []
    total_bytes: int = 0
    file_count: int = 0
    error: TaskError | None = None
    created_at: int
    updated_at: int
    finished_at: int | None = None

    def snapshot(self) -> TaskSnapshot:
        """What a guest may know of the task: no URLs, headers or proxy."""
        path = self.file_path or ""
        completed_name = os.path.basename(path) if self.status == "completed" else ""
        name = well_formed(completed_name or self.filename or os.path.basename(path))
        if self.status == "error" and not name and not self.source_url.startswith("urn:"):
            # Or nobody could tell which download has failed.
            name = unquote(os.path.basename(urlsplit(self.source_url).path))[:255]
        transfer = (self.error and self.error.transfer) or Transfer(
            downloaded_bytes=self.total_bytes
        )
        done, total = transfer.downloaded_bytes, transfer.total_bytes
        progress = min(100, 100 * done / total) if total else 0
        return TaskSnapshot(
            id=self.id,
            name=name,
            type=self.type,
            kind=self.kind,
            status=self.status,
            file_path=well_formed(path),
            save_dir=well_formed(self.save_dir),
            filename=name,
            progress=100 if self.status in ("finalizing", "completed") else progress,
            total_bytes=total or done,
            downloaded_bytes=done,
            uploaded_bytes=transfer.uploaded_bytes,
            size_when_done=total or done,
            file_count=self.file_count,
            created_at=self.created_at,
            updated_at=self.updated_at,
            finished_at=self.finished_at,
            category=self.category,
            info_hash=self.info_hash,
            error=self.error.descriptor() if self.error else None,
        )


class Facts(Struct, frozen=True, kw_only=True):
    """What `finalize` and `fail` are told of a task. With `save_dir` it is enough to adopt one."""

    save_dir: str | None = None
    type: TaskType | None = None
    source_url: str | None = None
    filename: str | None = None
    category: str | None = None
    info_hash: str | None = None
    files: list[str] | None = None
    metadata: Metadata | None = None
    # These three are for `fail`.
    downloaded_bytes: int | None = None
    uploaded_bytes: int | None = None
    total_bytes: int | None = None

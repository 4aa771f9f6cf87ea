"""What a hook is given and what it hands back.

Limits are checked in `__post_init__`, so they hold for a value built here and for one decoded.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from hookrun.protocol import limits
from hookrun.protocol.bounds import (
    check_count,
    check_filled,
    check_metadata_entry,
    check_number,
    check_text,
    utf8_size,
)

PreHook = Literal["beforeCreate", "beforeFinalize"]
PostHook = Literal["afterComplete", "onError"]
Hook = Literal[PreHook, PostHook]
TaskType = Literal["http", "ftp", "bt", "magnet", "metalink"]
TaskKind = Literal["direct", "bt", "hls", "mux"]
TaskStatus = Literal[
    "queued",
    "fetching_metadata",
    "metadata_ready",
    "downloading",
    "finalizing",
    "seeding",
    "paused",
    "completed",
    "error",
    "removed",
]
CreatedBy = Literal["user", "protocol", "api"]
Count = Annotated[int, Meta(ge=0, le=limits.SAFE_INTEGER)]
UnixMs = Count


class Dto(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    """A JSON object as the guest sees it."""


class Header(Dto, frozen=True):
    name: str
    value: str

    def __post_init__(self) -> None:
        check_filled("name", self.name, limits.HEADER_NAME_BYTES)
        check_text("value", self.value, limits.HEADER_VALUE_BYTES)


def check_headers(headers: Sequence[Header]) -> None:
    check_count("headers", headers, limits.HEADERS)
    size = sum(utf8_size("headers", header.name + header.value) for header in headers)
    if size > limits.HEADER_TOTAL_BYTES:
        raise ValueError(f"`headers` are larger than {limits.HEADER_TOTAL_BYTES} bytes in all")


def check_uris(uris: Sequence[str]) -> None:
    check_count("uris", uris, limits.URLS)
    for uri in uris:
        check_filled("uris", uri, limits.URL_BYTES)


class ErrorDescriptor(Dto, frozen=True, kw_only=True):
    code: str
    message: str
    detail_key: str | None = None
    detail_params: dict[str, str] | None = None

    def __post_init__(self) -> None:
        check_filled("code", self.code, limits.ERROR_CODE_BYTES)
        check_text("message", self.message, limits.ERROR_MESSAGE_BYTES)
        check_text("detailKey", self.detail_key)
        check_count("detailParams", self.detail_params or (), limits.JSON_KEYS)
        for name, value in (self.detail_params or {}).items():
            check_text("detailParams", name)
            check_text("detailParams", value)


class TaskSnapshot(Dto, frozen=True, kw_only=True):
    schema_version: Literal[1] = 1
    id: str
    name: str
    type: TaskType
    kind: TaskKind
    status: TaskStatus
    file_path: str
    save_dir: str
    filename: str
    progress: float
    total_bytes: Count
    downloaded_bytes: Count
    uploaded_bytes: Count
    size_when_done: Count
    file_count: Count
    created_at: UnixMs
    updated_at: UnixMs
    finished_at: UnixMs | None
    category: str | None
    info_hash: str | None
    error: ErrorDescriptor | None

    def __post_init__(self) -> None:
        check_filled("id", self.id, limits.ID_BYTES)
        check_text("name", self.name)
        check_text("filePath", self.file_path, limits.PATH_BYTES)
        check_text("saveDir", self.save_dir, limits.PATH_BYTES)
        check_text("filename", self.filename, limits.PATH_BYTES)
        check_text("category", self.category)
        check_text("infoHash", self.info_hash)
        check_number("progress", self.progress, most=100)
        check_number("totalBytes", self.total_bytes)
        check_number("downloadedBytes", self.downloaded_bytes)
        check_number("uploadedBytes", self.uploaded_bytes)
        check_number("sizeWhenDone", self.size_when_done)
        check_number("fileCount", self.file_count)
        check_number("createdAt", self.created_at)
        check_number("updatedAt", self.updated_at)
        check_number("finishedAt", self.finished_at)


class DeliveryEnvelope(Dto, frozen=True, kw_only=True):
    schema_version: Literal[1] = 1
    id: str
    occurrence_id: str
    occurred_at: UnixMs

    def __post_init__(self) -> None:
        check_filled("id", self.id, limits.ID_BYTES)
        check_filled("occurrenceId", self.occurrence_id, limits.ID_BYTES)
        check_number("occurredAt", self.occurred_at)


class PreHookContext(Dto, frozen=True, kw_only=True, omit_defaults=True):
    """The guest SDK adds `schemaVersion`, `invocationId`, `metadata`, `signal` and `update`."""

    task_id: str
    source_url: str
    created_by: CreatedBy
    requested_at: UnixMs

    def __post_init__(self) -> None:
        check_filled("taskId", self.task_id, limits.ID_BYTES)
        check_filled("sourceUrl", self.source_url, limits.URL_BYTES)
        check_number("requestedAt", self.requested_at)


class BeforeCreateContext(PreHookContext, frozen=True, kw_only=True):
    type: Literal["http"]
    uris: list[str]
    save_dir: str
    headers: list[Header]
    filename: str | None = None
    connections: int | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.uris:
            raise ValueError("`uris` is empty")
        check_uris(self.uris)
        check_filled("saveDir", self.save_dir, limits.PATH_BYTES)
        check_number("connections", self.connections, 1, limits.REQUEST_CONNECTIONS)
        if self.headers:
            check_headers(self.headers)
        check_text("filename", self.filename, limits.PATH_BYTES)
        check_text("proxy", self.proxy, limits.URL_BYTES)


class BeforeFinalizeContext(PreHookContext, frozen=True, kw_only=True):
    task: TaskSnapshot
    input_file_path: str
    file_path: str
    target_file_path: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_filled("inputFilePath", self.input_file_path, limits.PATH_BYTES)
        check_filled("filePath", self.file_path, limits.PATH_BYTES)
        if self.target_file_path != self.file_path:
            raise ValueError("`targetFilePath` differs from `filePath`")
        if self.task_id != self.task.id:
            raise ValueError("`taskId` differs from `task.id`")


class PostHookEvent(Dto, frozen=True, kw_only=True, omit_defaults=True):
    """The stored part of a post-hook's context, the same bytes on every attempt.

    The guest SDK adds `schemaVersion`, `invocationId`, `taskId`, `metadata` and `signal`.
    """

    task: TaskSnapshot
    file_path: str
    delivery: DeliveryEnvelope
    error: ErrorDescriptor | None = None

    def __post_init__(self) -> None:
        check_text("filePath", self.file_path, limits.PATH_BYTES)


class AfterCompleteEvent(PostHookEvent, frozen=True, kw_only=True):
    error: None = None


class OnErrorEvent(PostHookEvent, frozen=True, kw_only=True):
    error: ErrorDescriptor


# Both ends of a worker's socket check a hook's input against its type.
INPUT_TYPES: Final[dict[str, type[Dto]]] = {
    "beforeCreate": BeforeCreateContext,
    "beforeFinalize": BeforeFinalizeContext,
    "afterComplete": AfterCompleteEvent,
    "onError": OnErrorEvent,
}


class SetMetadata(Dto, frozen=True, tag="set", tag_field="op"):
    key: str
    value: Any

    def __post_init__(self) -> None:
        check_metadata_entry(self.key, self.value)


class DeleteMetadata(Dto, frozen=True, tag="delete", tag_field="op"):
    key: str

    def __post_init__(self) -> None:
        check_filled("metadata key", self.key, limits.METADATA_KEY_BYTES)


MetadataOp = SetMetadata | DeleteMetadata
# The guest SDK sends one operation per key: at worst it deletes every entry and sets as many.
_MetadataOps = Annotated[list[MetadataOp], Meta(max_length=2 * limits.METADATA_ENTRIES)]


class CreatePatch(Dto, frozen=True, kw_only=True):
    uris: list[str] | UnsetType = UNSET
    filename: str | UnsetType = UNSET
    connections: Annotated[int, Meta(ge=1, le=limits.PATCH_CONNECTIONS)] | UnsetType = UNSET
    headers: list[Header] | UnsetType = UNSET
    proxy: str | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.uris:
            check_uris(self.uris)
        if self.headers:
            check_headers(self.headers)
        if self.filename:
            check_text("filename", self.filename, limits.PATH_BYTES)
        if self.proxy:
            check_text("proxy", self.proxy, limits.URL_BYTES)


class FinalizePatch(Dto, frozen=True):
    file_path: str

    def __post_init__(self) -> None:
        check_filled("filePath", self.file_path, limits.PATH_BYTES)


class CreateEffects(Dto, frozen=True, kw_only=True):
    patches: Annotated[list[CreatePatch], Meta(max_length=limits.PATCHES)]
    metadata: _MetadataOps


class FinalizeEffects(Dto, frozen=True, kw_only=True):
    patches: Annotated[list[FinalizePatch], Meta(max_length=limits.PATCHES)]
    metadata: _MetadataOps

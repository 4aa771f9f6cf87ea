"""What a caller says about a download, checked and put into the form that is stored."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Final

from msgspec.structs import replace

from hookrun.protocol import limits
from hookrun.protocol.bounds import check_filled, check_metadata, check_text
from hookrun.protocol.codes import HostCode
from hookrun.protocol.dto import CreatedBy, Header, TaskKind, TaskType
from hookrun.protocol.errors import HookError
from hookrun.protocol.exact_json import exact_json
from hookrun.protocol.sources import (
    SourceRefused,
    admit_filename,
    admit_headers,
    admit_proxy,
    admit_uris,
    source_identity,
)
from hookrun.protocol.tasks import Facts, Metadata, Notice, Request, Task, TaskError
from hookrun.protocol.text import clipped

_TYPE_OF_SCHEME: Final[dict[str, TaskType]] = {"ftp": "ftp", "magnet": "magnet"}
_KIND_OF_TYPE: Final[dict[TaskType, TaskKind]] = {"bt": "bt", "magnet": "bt"}
_ALREADY_TIDY = re.compile(r"(?:/[^/.\0][^/\0]*+)++")
_MAGNET_HASH = re.compile(r"[?&]xt(?:\.[0-9]+)?=urn:btih:([0-9a-z]+)", re.IGNORECASE)


def admit_request(
    uris: Sequence[str],
    save_dir: str,
    filename: str | None,
    headers: Mapping[str, str] | Sequence[tuple[str, str]] | None,
    proxy: str | None,
    connections: int | None,
    created_by: CreatedBy,
) -> Request:
    try:
        admitted = admit_uris(uris, from_hook=False)
        pairs = (
            list(headers.items() if isinstance(headers, Mapping) else headers) if headers else []
        )
        if pairs:
            admit_headers([Header(name, value) for name, value in pairs])
        if filename is not None:
            _check_filename(filename)
        return Request(
            uris=admitted,
            source_url=admitted[0],
            save_dir=_tidy("save_dir", save_dir),
            filename=filename,
            headers=pairs,
            proxy=admit_proxy(proxy) if proxy else None,
            connections=connections,
            created_by=created_by,
        )
    except ValueError as error:
        raise refused(error) from None


def type_of(url: str) -> TaskType:
    return _TYPE_OF_SCHEME.get(url.partition(":")[0].lower(), "http")


def new_task(task_id: str, request: Request, facts: Facts, now: int) -> Task:
    task_type = facts.type or type_of(request.source_url)
    fields = {name: getattr(request, name) for name in request.__struct_fields__}
    task = Task(
        **fields,
        id=task_id,
        status="queued",
        type=task_type,
        kind=_KIND_OF_TYPE.get(task_type, "direct"),
        info_hash=_hash_in(request.source_url),
        created_at=now,
        updated_at=now,
    )
    return updated(task, facts)


def adopted(task_id: str, facts: Facts, now: int) -> Task:
    """A task for work begun elsewhere."""
    assert facts.save_dir
    task_type = facts.type or type_of(facts.source_url or "")
    uris, warnings = [], []
    if facts.source_url:
        try:
            uris = admit_uris([facts.source_url], from_hook=False)
        except SourceRefused as refusal:
            # The download has happened. A URL that plugins may not see is no reason to drop it.
            if task_type not in _KIND_OF_TYPE:
                message = f"`source_url` was left out ({refusal.reason})."
                warnings.append(Notice(code=HostCode.SOURCE_REFUSED.value, message=message))
    source_url = uris[0] if uris else ""
    request = Request(uris=uris, source_url=source_url, save_dir=facts.save_dir, warnings=warnings)
    info_hash = facts.info_hash or _hash_in(facts.source_url or "")
    return new_task(task_id, request, replace(facts, type=task_type, info_hash=info_hash), now)


def _hash_in(url: str) -> str | None:
    found = _MAGNET_HASH.search(url) if type_of(url) == "magnet" else None
    return found[1] if found else None


def updated(task: Task, facts: Facts) -> Task:
    """The task with what its caller has learnt since. Its type and its source stay."""
    info_hash = facts.info_hash or task.info_hash
    return replace(
        task,
        source_url=source_identity(task.type, task.id, task.source_url, info_hash),
        filename=facts.filename or task.filename,
        category=facts.category or task.category,
        info_hash=info_hash,
        files=task.files if facts.files is None else facts.files,
        metadata=with_metadata(task.metadata, facts.metadata),
    )


def with_metadata(metadata: Metadata, added: Metadata | None) -> Metadata:
    merged = dict(metadata)
    for plugin_id, entries in (added or {}).items():
        if entries:
            merged[plugin_id] = {**merged.get(plugin_id, {}), **entries}
            with invalid_argument():
                check_metadata(merged[plugin_id])
    return merged


def admit_facts(facts: Facts) -> Facts:
    with invalid_argument():
        check_text("category", facts.category)
        check_text("info_hash", facts.info_hash)
        if facts.filename is not None:
            _check_filename(facts.filename)
        for plugin_id in facts.metadata or ():
            check_filled("metadata's plugin id", plugin_id, limits.ID_BYTES)
        exact_json("metadata", facts.metadata or {})
        return replace(
            facts,
            save_dir=facts.save_dir and _tidy("save_dir", facts.save_dir),
            files=facts.files and [_tidy("files", path) for path in facts.files],
        )


def admit_id(task_id: str) -> str:
    with invalid_argument():
        check_filled("task_id", task_id, limits.ID_BYTES)
    return task_id


def admit_path(field: str, path: str) -> str:
    with invalid_argument():
        return _tidy(field, path)


def admit_error(code: str, message: str) -> TaskError:
    with invalid_argument():
        check_filled("code", code, limits.ERROR_CODE_BYTES)
    # A downloader's message can be any length, and the failure must still be recorded.
    return TaskError(code=code, message=clipped(message, limits.ERROR_MESSAGE_BYTES))


def task_error(error: HookError) -> TaskError:
    message = clipped(error.message, limits.ERROR_MESSAGE_BYTES)
    return TaskError(code=error.code, message=message, plugin_id=error.plugin_id)


def _check_filename(filename: str) -> None:
    admit_filename(filename)
    _encoded("filename", filename)


def _encoded(field: str, path: str) -> bytes:
    """A name need not be UTF-8, but it must be one that `os.fsdecode` could have given."""
    try:
        return os.fsencode(path)
    except UnicodeEncodeError:
        raise ValueError(f"`{field}` is not valid Unicode") from None


def _tidy(field: str, path: str) -> str:
    if len(path) <= limits.PATH_BYTES and _ALREADY_TIDY.fullmatch(path) and path.isascii():
        return path
    if not path.startswith("/") or "\0" in path:
        raise ValueError(f"`{field}` must be an absolute path without a NUL")
    if len(_encoded(field, path)) > limits.PATH_BYTES:
        raise ValueError(f"`{field}` is longer than {limits.PATH_BYTES} bytes")
    # What `..` means depends on the links before it, so only that part is looked up.
    above, dots, below = f"{path}/".rpartition("/../")
    whole = f"{os.path.realpath(above + dots)}/{below}" if dots else path
    # `normpath` would keep a leading pair of slashes.
    return os.path.normpath(f"/{whole.lstrip('/')}")


@contextmanager
def invalid_argument() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise refused(error) from None


def refused(error: ValueError) -> HookError:
    if isinstance(error, SourceRefused):
        return HookError(HostCode.SOURCE_REFUSED, error.message, details={"reason": error.reason})
    return HookError(HostCode.INVALID_ARGUMENT, str(error))

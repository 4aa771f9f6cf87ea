"""What came of running one hook, event or command on sample input."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final

from msgspec.structs import replace

from hookrun.protocol.calls.notify import Notification
from hookrun.protocol.errors import HookError, rebuilt_error
from hookrun.protocol.limits import MIB
from hookrun.protocol.logs import LogEntry
from hookrun.protocol.manifest.parse import load_manifest
from hookrun.protocol.records import Record
from hookrun.supervisor.lookups.source_maps import SourceMap, places_in
from hookrun.supervisor.plugins.folder import read_folder, read_inside, read_manifest
from hookrun.supervisor.testing.application import CalledFunction
from hookrun.supervisor.testing.mocks import SentRequest

# Of a minified bundle's one line, this much is shown on either side of the place.
_EXCERPT_CHARACTERS: Final = 60
_SOURCE_BYTES: Final = 8 * MIB


class TrialError(Record, frozen=True, kw_only=True):
    code: str
    message: str
    # The `code` of what the plugin threw, and where it threw it.
    guest_code: str | None = None
    stack: str | None = None

    def as_exception(self, plugin_id: str) -> HookError:
        said = {"guest_code": self.guest_code, "stack": self.stack}
        details = {name: text for name, text in said.items() if text}
        fields = {"code": self.code, "message": self.message, "plugin_id": plugin_id}
        error = rebuilt_error({**fields, "details": details})
        if self.stack:
            error.add_note(self.stack)
        return error


class Trial(Record, frozen=True, kw_only=True):
    plugin_id: str
    # The name of a hook or an event, or a command's id.
    entry: str
    # Also set if the plugin was passed over.
    error: TrialError | None
    # What changed, by its name in `Task`. `file_path` is relative to the save folder, and
    # `metadata` is all of the plugin's own.
    effects: dict[str, Any]
    # What a command returned, or `value` in JSON's types.
    result: Any
    logs: list[LogEntry]
    requests: list[SentRequest]
    notifications: list[Notification]
    # What `run` gives the application as `value`, in the application's own types.
    value: Any = None
    calls: list[CalledFunction] = []

    def to_dict(self) -> dict[str, Any]:
        fields = Record.to_dict(replace(self, value=None))
        del fields["value"]
        return fields


def is_bookkeeping(entry: LogEntry) -> bool:
    """The host's notes of what a trial reports anyway."""
    return entry.source == "host" and (entry.level == "info" or entry.message.endswith(".error"))


def explained(error: HookError, logs: Sequence[LogEntry]) -> TrialError:
    """Of a failure that did not end its task, only the log has the message and the stack."""
    noted = [each.fields for each in logs if is_bookkeeping(each) and each.level == "error"]
    details = {**(noted[-1] if noted else {}), **error.details}
    return TrialError(
        code=error.code,
        message=error.message or details.get("error", ""),
        guest_code=details.get("guest_code"),
        stack=details.get("stack"),
    )


def source_excerpt(folder: Path, stack: str) -> Iterator[str]:
    """The line of a plugin's code that `stack` points at, and a caret under the place."""
    try:
        data, file = read_manifest(folder)
        manifest = load_manifest(data, file)
        files = read_folder(folder, data, manifest)
        source_map = SourceMap.of(manifest.main, lambda name: files.get(name, b""))
        # A guest writes its own stack, so only the manifest and the map are trusted to name a file.
        known = {manifest.main, *(source_map.sources if source_map else ())}
        name, number, column = next(place for place in places_in(stack) if place[0] in known)
        source = read_inside(folder, name, _SOURCE_BYTES) or b""
    except (HookError, StopIteration):
        return
    lines = source.decode("utf-8-sig", "replace").split("\n")
    if source and 0 < number <= len(lines):
        text, offset = lines[number - 1].rstrip().replace("\t", " "), max(column or 1, 1) - 1
        start = max(offset - _EXCERPT_CHARACTERS, 0)
        yield f"{number:>6} | {text[start : offset + _EXCERPT_CHARACTERS]}"
        if column is not None:
            yield f"{'':>6} | {' ' * (offset - start)}^"

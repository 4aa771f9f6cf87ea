"""What came of running one hook or command on sample input."""

from collections.abc import Sequence
from typing import Any

from hookrun.cli.authoring.mocks import SentRequest
from hookrun.protocol.errors import HookError
from hookrun.protocol.logs import LogEntry
from hookrun.protocol.notifications import Notification
from hookrun.protocol.records import Record


class TrialError(Record, frozen=True, kw_only=True):
    code: str
    message: str
    # The `code` of what the plugin threw, and where it threw it.
    guest_code: str | None = None
    stack: str | None = None

    def as_exception(self, plugin_id: str) -> HookError:
        said = {"guest_code": self.guest_code, "stack": self.stack}
        details = {name: text for name, text in said.items() if text}
        error = HookError(self.code, self.message, plugin_id=plugin_id, details=details)
        if self.stack:
            error.add_note(self.stack)
        return error


class Trial(Record, frozen=True, kw_only=True):
    plugin_id: str
    # A hook's name or a command's id.
    entry: str
    # Also set if the plugin was passed over.
    error: TrialError | None
    # What changed, by its name in `Task`. `file_path` is relative to the save folder, and
    # `metadata` is all of the plugin's own.
    effects: dict[str, Any]
    # What a command returned.
    result: Any
    logs: list[LogEntry]
    requests: list[SentRequest]
    notifications: list[Notification]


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

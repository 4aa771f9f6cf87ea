"""Each way that a sandbox's call fails, in words for someone who has no plugin."""

import re
from typing import Any, Final

from hookrun.protocol.codes import Fault, HookCode, RuntimeCode, SandboxCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import (
    EVAL_FILE,
    SOURCE_FILE,
    CallExport,
    GuestFailure,
    RunCode,
    SandboxEntry,
)

_FILES: Final = "|".join(map(re.escape, (SOURCE_FILE, EVAL_FILE)))
_PLACE: Final = re.compile(rf"[ (]({_FILES}):(\d{{1,9}}):(\d{{1,9}})\)?$", re.MULTILINE)


def too_large(max_bytes: int) -> HookError:
    excess = f"The result is over {max_bytes} bytes of JSON (`max_bytes`)"
    return HookError(SandboxCode.RESULT_TOO_LARGE, excess)


def guest_error(entry: SandboxEntry, failure: GuestFailure) -> HookError:
    """The code failed, and its worker lives on."""
    if failure.cause == "output_too_large":
        if "nested" in failure.message or "recursion" in failure.message:
            return HookError(SandboxCode.RESULT_INVALID, "The result is nested too deeply")
        return too_large(entry.max_bytes)
    if failure.cause == "output_not_json":
        return HookError(SandboxCode.RESULT_INVALID, failure.message)
    if failure.cause == "not_registered" and isinstance(entry, CallExport):
        known = f"; `source` exports {failure.message}" if failure.message else ""
        return HookError(SandboxCode.NOT_FOUND, f"There is no function {entry.name!r}{known}")
    message = failure.message or "Error"
    details: dict[str, Any] = {"guest_message": failure.message, "stack": failure.stack or ""}
    if failure.code:
        details["guest_code"] = failure.code
    if place := _PLACE.search(failure.stack or ""):
        file, line, column = place[1], int(place[2]), int(place[3])
        if failure.cause == "unparsable" and isinstance(entry, RunCode):
            # The worker may have added a line, which is where an open bracket is noticed.
            line = min(line, entry.code.count("\n") + 1)
        details |= {"file": file, "line": line, "column": column}
        message += f" (at {file}:{line}:{column})"
    code = SandboxCode.SYNTAX_ERROR if failure.cause == "unparsable" else SandboxCode.THREW
    return HookError(code, message, details=details)


def killed(code: str, problem: str) -> HookError:
    """The worker has gone, and its variables with it."""
    return HookError(code, problem, details={"killed": True})


def ended_by(error: HookError, timeout: float, *, loading: bool) -> HookError:
    """For the runtime's account of an entry that cost its worker's life."""
    if error.code == HookCode.TIMEOUT:
        what, keyword = ("`source`", "load_timeout") if loading else ("The code", "timeout")
        return killed(SandboxCode.TIMEOUT, f"{what} ran for more than {timeout:g} s (`{keyword}`)")
    if error.code == SandboxCode.TOO_MANY_CALLS:
        return killed(error.code, error.message.partition(";")[0])
    reason = error.message.removeprefix("sandbox: ")
    code = error.code if error.fault is Fault.HOST else SandboxCode.CRASHED
    return killed(code, f"The sandbox's process ended: {reason}")


def out_of_memory(memory_mb: int) -> HookError:
    full = f"The code ran out of memory; its heap is {memory_mb} MB (`memory_mb`)"
    return killed(SandboxCode.OUT_OF_MEMORY, full)


def not_started(error: HookError) -> HookError:
    """None of the caller's code has run, so the fault is the host's."""
    code = error.code if error.fault is Fault.HOST else RuntimeCode.BOOT_FAILED
    reason = error.message.removeprefix("sandbox: ").replace(", or lower `workers.max_active`", "")
    return HookError(code, reason)

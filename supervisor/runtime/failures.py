"""Our category and wording for each way that an entry fails."""

import math

from msgspec.structs import replace

from hookrun.protocol import limits
from hookrun.protocol.codes import CommandCode, HookCode, RuntimeCode, StorageCode, TenantCode
from hookrun.protocol.errors import HookError, Rejected
from hookrun.protocol.messages import GuestFailure, RunCommand, RunHook
from hookrun.protocol.text import clipped
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.logs.secret_values import without_secrets
from hookrun.supervisor.lookups.source_maps import places_in
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation

# With less than this much of its time, a plugin that runs out of it is not to blame.
_FAIR_SHARE_OF_TIME = 0.9

_TITLES = {
    "load": "loading its bundle",
    "activate": "onActivate",
    "deactivate": "onDeactivate",
    "timers": "a timer",
    "configChanged": "config.onChange",
    "localeChanged": "i18n.on",
}


def title(invocation: Invocation) -> str:
    if isinstance(invocation.message, RunCommand):
        return invocation.message.command
    return _TITLES.get(invocation.phase, invocation.name)


def check_budget(instance: Instance, now: float) -> None:
    if wait := instance.tenant.spend_cpu(0, now):
        seconds = instance.tenant.limits.cpu_per_minute
        spent = f"its tenant has used its {seconds:g} s of CPU a minute (cpu_per_minute)"
        raise HookError(TenantCode.BUDGET_SPENT, f"{spent}; try again in {math.ceil(wait)} s")


def timeout_error(invocation: Invocation) -> HookError:
    # An entry that a sandbox hands over late has less than no time left.
    if (stall := invocation.stalled_for) > max(0, invocation.budget) * (1 - _FAIR_SHARE_OF_TIME):
        why = f"{title(invocation)} ran out of time, having waited {stall:.3f} s for the database"
        return invocation.error(StorageCode.BUSY, why)
    if invocation.within:
        late = f"{invocation.name} took over {invocation.within:g} s, its hook's timeout"
        return invocation.error(HookCode.TIMEOUT, late)
    setting, seconds = invocation.timeout, invocation.budget
    if invocation.deadline and invocation.deadline.allowance_spent:
        setting, seconds = "long_operation", invocation.instance.settings.timeouts.long_operation
    code = RuntimeCode.DEACTIVATE_TIMEOUT if invocation.phase == "deactivate" else HookCode.TIMEOUT
    return invocation.error(
        code, f"{title(invocation)} took over {seconds:g} s (timeouts.{setting})"
    )


def give_up(invocation: Invocation, clock: Clock) -> None:
    """The caller goes on now. The abort, and if need be the kill, follow behind it."""
    within, started, deadline = invocation.within, invocation.started, invocation.deadline
    if not (within and deadline) or started is None:
        return
    why, ran = timeout_error(invocation), clock.monotonic() - started - deadline.earned

    def judge() -> None:
        if invocation.on_overrun and invocation.killed and clock.monotonic() - started >= within:
            invocation.on_overrun(invocation.name, timeout_error(invocation))

    if why.code == HookCode.TIMEOUT and ran < within * _FAIR_SHARE_OF_TIME:
        why.details["waited_ms"] = round((within - ran) * 1000)
        why.message += f", of which it waited {within - ran:.3f} s for the host"
        invocation.on_close(judge)
    invocation.abort(why)
    if not invocation.outcome.done():
        invocation.outcome.set_result(invocation.aborted or why)


def guest_error(invocation: Invocation, failure: GuestFailure) -> HookError:
    what, is_command = title(invocation), invocation.phase == "command"
    failure = _masked(failure, invocation.instance.log.secrets.spellings)
    code: str
    match failure.cause:
        case "rejected" if isinstance(invocation.message, RunHook) and invocation.message.max_bytes:
            details = {"phase": invocation.name}
            return Rejected(HookCode.REJECTED, failure.message, details=details).about(
                invocation.plugin.id
            )
        case "threw" if invocation.phase == "load":
            code, place = RuntimeCode.PARSE_ERROR, _place(failure)
            message = f"its bundle's top level ran, and threw{place}: {failure.message}"
        case "threw" | "unparsable" | "rejected":
            code = RuntimeCode.PARSE_ERROR if invocation.phase == "load" else RuntimeCode.FAULT
            message = f"{what} failed{_place(failure)}: {failure.message}"
        case "out_of_memory":
            heap_mb, setting = invocation.instance.whole_heap_mb, "memory_mb"
            if heap_mb is None:
                heap_mb, setting = invocation.plugin.manifest.requested_heap_mb, "requestedHeapMB"
            code = HookCode.WORKER_CRASHED
            message = f"{what} ran out of memory; its heap is {heap_mb} MB ({setting})"
        case "output_too_large":
            code = CommandCode.RESULT_TOO_LARGE if is_command else HookCode.OUTPUT_INVALID
            message = f"{what}: {failure.message}"
        case "output_not_json":
            code = CommandCode.RESULT_INVALID if is_command else HookCode.OUTPUT_INVALID
            message = f"{what}: {failure.message}"
        case "not_registered":
            code = CommandCode.NOT_FOUND if is_command else HookCode.NOT_REGISTERED
            message = f"{what} is declared, but the bundle never registers it"
        case "capability_at_top_level":
            code, message = RuntimeCode.CAPABILITY_AT_TOP_LEVEL, failure.message
    said = {
        "guest_code": failure.code,
        "stack": failure.stack,
        "retry_after_ms": failure.retry_after_ms,
    }
    return invocation.error(code, message, **{key: text for key, text in said.items() if text})


def _masked(failure: GuestFailure, secrets: tuple[str, ...]) -> GuestFailure:
    """An error goes further than the log: to the task, to receipts and to other plugins."""

    def mask(text: str, max_bytes: int) -> str:
        return clipped(without_secrets(text, secrets), max_bytes)

    return replace(
        failure,
        message=mask(failure.message, limits.ERROR_MESSAGE_BYTES),
        stack=failure.stack and mask(failure.stack, limits.ERROR_MESSAGE_BYTES),
        code=failure.code and mask(failure.code, limits.ERROR_CODE_BYTES),
    )


def _place(failure: GuestFailure) -> str:
    """The innermost frame of the stack that lies in the plugin's own code."""
    for place in places_in(failure.stack or "")[:1]:
        if (
            text := ":".join(str(part) for part in place if part is not None)
        ) not in failure.message:
            return f" at {text}"
    return ""

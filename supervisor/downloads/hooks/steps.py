"""The account of a hook that a task keeps: what each plugin did, or that it was not asked. Pure."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from msgspec.structs import replace

from hookrun.protocol.codes import HookCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Metadata
from hookrun.protocol.timeline import SkipReason, Step
from hookrun.supervisor.logs.credentials import mask_text
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.recorder import Trace

# The errors of a plugin that was never entered.
_SKIPS: Final[dict[str, SkipReason]] = {
    HookCode.CIRCUIT_OPEN: "breaker_open",
    RuntimeCode.ADMISSION_CLOSED: "policy_changed",
}


def skipped(plugin: InstalledPlugin, hook: str, reason: SkipReason, at: int) -> Step:
    role = plugin.manifest.hooks[hook]
    return Step(at=at, entry=hook, plugin_id=plugin.id, role=role, outcome="skipped", reason=reason)


def taken(trace: Trace, hook: str, effects: dict[str, Any], error: HookError | None) -> Step:
    """The step of a trace that has finished."""
    step = Step(
        at=int(trace.started_at * 1000),
        entry=hook,
        plugin_id=trace.plugin.id,
        role=trace.plugin.manifest.hooks[hook],
        outcome=trace.outcome,
        invocation_id=trace.id,
    )
    if error is None:
        return replace(step, duration_ms=trace.duration * 1e3, effects=effects)
    if reason := _SKIPS.get(error.code):
        return replace(step, outcome="skipped", reason=reason)
    return replace(
        step,
        duration_ms=trace.duration * 1e3,
        error_code=error.code,
        error_message=mask_text(error.message),
    )


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """Between two views of a working context, in a form that is safe to show."""
    return {
        name: _SHOWN[name](before[name], value) if name in _SHOWN else value
        for name, value in after.items()
        if value != before[name]
    }


def _changed_keys(before: Metadata, after: Metadata) -> list[str]:
    changed: list[str] = []
    for plugin_id in before | after:
        old, new = before.get(plugin_id, {}), after.get(plugin_id, {})
        changed += [k for k in old | new if k not in old or k not in new or old[k] != new[k]]
    return changed


_SHOWN: Final[dict[str, Callable[[Any, Any], object]]] = {
    "uris": lambda _, uris: [mask_text(uri) for uri in uris],
    "proxy": lambda _, proxy: mask_text(proxy),
    "headers": lambda old, new: [name for name, value in new if (name, value) not in old],
    "metadata": _changed_keys,
    "files": lambda old, new: new - old,
}

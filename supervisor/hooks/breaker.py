"""Stops asking a pre-hook that keeps failing, and tries it again after a pause."""

from dataclasses import dataclass

from hookrun.protocol.codes.runtime import HookCode, RuntimeCode
from hookrun.protocol.dto import PreHook
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.registry import InstalledPlugin
from hookrun.supervisor.settings.runtime import WorkerSettings

_FORGOTTEN_AFTER = 24 * 3600
# Their failing is the point: after three bad downloads, the fourth must still be checked.
_NEVER_SKIPPED = {"hookrun.checksum"}
# Failures that say nothing about the plugin.
_BLAMELESS = {
    HookCode.ABORTED,
    HookCode.CIRCUIT_OPEN,
    HookCode.INPUT_INVALID,
    RuntimeCode.ADMISSION_CLOSED,
    RuntimeCode.BOOT_FAILED,
    RuntimeCode.CAP_EXCEEDED,
    RuntimeCode.GENERATION_STALE,
    RuntimeCode.QUEUE_FULL,
    RuntimeCode.QUEUE_TIMEOUT,
    RuntimeCode.REENTRANT_CALL,
    RuntimeCode.SHUTTING_DOWN,
    RuntimeCode.UNCONFINED,
    RuntimeCode.WORKER_LOST,
}


@dataclass(frozen=True)
class _Streak:
    generation: int
    failures: int
    # The last failure, or the last probe.
    at: float


class Breakers:
    def __init__(self, settings: WorkerSettings, clock: Clock) -> None:
        self._threshold = settings.breaker_threshold
        self._pause = settings.breaker_pause
        self._clock = clock
        self._streaks: dict[tuple[str, PreHook], _Streak] = {}

    def check(self, plugin: InstalledPlugin, hook: PreHook) -> None:
        """Raise while the breaker is open. Once the pause is over, one call goes through."""
        streak = self._streak(plugin, hook)
        if streak is None or streak.failures < self._threshold:
            return
        now = self._clock.monotonic()
        if now < streak.at + self._pause:
            raise HookError(
                HookCode.CIRCUIT_OPEN,
                f"skipped: {hook} failed {streak.failures} times running, and will be tried again "
                f"in {streak.at + self._pause - now:.0f} s; see `hookctl logs {plugin.id}`",
                plugin_id=plugin.id,
            )
        self._streaks[plugin.id, hook] = _Streak(plugin.generation, streak.failures, now)

    def succeeded(self, plugin: InstalledPlugin, hook: PreHook) -> None:
        self._streaks.pop((plugin.id, hook), None)

    def failed(self, plugin: InstalledPlugin, hook: PreHook, error: HookError) -> None:
        if error.code not in _BLAMELESS and plugin.id not in _NEVER_SKIPPED:
            streak = self._streak(plugin, hook)
            failures = streak.failures + 1 if streak else 1
            now = self._clock.monotonic()
            self._streaks[plugin.id, hook] = _Streak(plugin.generation, failures, now)

    def _streak(self, plugin: InstalledPlugin, hook: PreHook) -> _Streak | None:
        streak = self._streaks.get((plugin.id, hook))
        if streak is None or streak.generation != plugin.generation:
            return None
        return streak if self._clock.monotonic() - streak.at < _FORGOTTEN_AFTER else None

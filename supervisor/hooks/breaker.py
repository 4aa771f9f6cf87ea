"""Stops asking a pre-hook that keeps failing, and tries it again after a pause."""

from dataclasses import dataclass
from typing import get_args

from hookrun.protocol.codes import Fault, HookCode
from hookrun.protocol.dto import PreHook
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.registry import InstalledPlugin
from hookrun.supervisor.runtime.runtime import Runtime
from hookrun.supervisor.settings.runtime import WorkerSettings

_FORGOTTEN_AFTER = 24 * 3600
# Their failing is the point: after three bad downloads, the fourth must still be checked.
_NEVER_SKIPPED = {"hookrun.checksum"}


@dataclass(frozen=True)
class _Streak:
    failures: int
    # The last failure, or the last probe.
    at: float


class Breakers:
    def __init__(self, runtime: Runtime, settings: WorkerSettings, clock: Clock) -> None:
        self._runtime = runtime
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
            why = self._why_skipped(plugin, hook, streak)
            raise HookError(HookCode.CIRCUIT_OPEN, why, plugin_id=plugin.id)
        self._streaks[plugin.id, hook] = _Streak(streak.failures, now)

    def succeeded(self, plugin: InstalledPlugin, hook: PreHook) -> None:
        self._streaks.pop((plugin.id, hook), None)

    def failed(self, plugin: InstalledPlugin, hook: PreHook, error: HookError) -> None:
        """An opening breaker also lets go of the calls that are queued for the hook."""
        blameless = error.fault is not Fault.PLUGIN or error.code == HookCode.CIRCUIT_OPEN
        if blameless or plugin.id in _NEVER_SKIPPED:
            return
        before = self._streak(plugin, hook)
        streak = _Streak(before.failures + 1 if before else 1, self._clock.monotonic())
        self._streaks[plugin.id, hook] = streak
        if streak.failures >= self._threshold:
            why = self._why_skipped(plugin, hook, streak)
            self._runtime.withdraw(plugin.id, hook, HookCode.CIRCUIT_OPEN, why)

    async def forget(self, plugin_id: str) -> None:
        for hook in get_args(PreHook):
            self._streaks.pop((plugin_id, hook), None)

    def _streak(self, plugin: InstalledPlugin, hook: PreHook) -> _Streak | None:
        streak = self._streaks.get((plugin.id, hook))
        return streak if streak and self._clock.monotonic() - streak.at < _FORGOTTEN_AFTER else None

    def _why_skipped(self, plugin: InstalledPlugin, hook: PreHook, streak: _Streak) -> str:
        wait = streak.at + self._pause - self._clock.monotonic()
        return (
            f"skipped: {hook} failed {streak.failures} times running, and will be tried again "
            f"in {wait:.0f} s; see `hookctl logs {plugin.id}`"
        )

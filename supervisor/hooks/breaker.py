"""Stops asking a plugin's hook that keeps failing, and tries it again after a pause."""

from typing import Final

from hookrun.protocol.codes import Fault, HookCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import hookctl
from hookrun.protocol.pacing import Breaker, BreakerRule
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.settings.runtime import WorkerSettings

_FORGOTTEN_AFTER: Final = 24 * 3600


class HookBreakers:
    """A part of an instance: a breaker for each of its hooks that has failed lately."""

    def __init__(self, settings: WorkerSettings, clock: Clock, instance: Instance) -> None:
        pause = settings.breaker_pause
        self._rule = BreakerRule(settings.breaker_threshold, _FORGOTTEN_AFTER, pause)
        self._clock = clock
        self._instance = instance
        self.failing: dict[str, Breaker] = {}
        self._last_cause: dict[str, BaseException] = {}

    def check(self, hook: str) -> None:
        """Raise while the breaker is open. Once the pause is over, one call goes through."""
        if (breaker := self.failing.get(hook)) and breaker.paused_until is not None:
            now = self._clock.monotonic()
            if breaker.is_open(now):
                raise self._open(hook, breaker.paused_until - now)
            if now - (breaker.paused_until - self._rule.pause) < _FORGOTTEN_AFTER:
                self.failing[hook] = Breaker(paused_until=now + self._rule.pause)
            else:
                del self.failing[hook]

    def failed(self, hook: str, error: HookError) -> None:
        """An opening breaker also lets go of the calls that are queued for the hook."""
        cause = error.__cause__ or error
        counted = error.code == HookCode.CIRCUIT_OPEN or cause is self._last_cause.get(hook)
        if "waited_ms" in error.details:
            return  # It was not given its whole time.
        if error.fault is Fault.VERDICT:
            self.failing.pop(hook, None)
        elif error.fault is Fault.PLUGIN and not counted:
            self._last_cause[hook] = cause
            before = self.failing.get(hook, Breaker())
            after = self.failing[hook] = before.after_failure(self._clock.monotonic(), self._rule)
            if after.paused_until is not None and (lane := self._instance.lane):
                for waiter in [each for each in lane.queue if each.name == hook]:
                    waiter.share(self._open(hook, self._rule.pause))

    def _open(self, hook: str, wait: float) -> HookError:
        why = (
            f"skipped: {hook} failed {self._rule.threshold} times running, and will be tried again "
            f"in {wait:.0f} s; see {hookctl(f'logs {self._instance.id}', self._instance.key)}"
        )
        return HookError(HookCode.CIRCUIT_OPEN, why)

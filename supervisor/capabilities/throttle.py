"""How often one plugin may call another, and how often it may get the arguments wrong."""

from collections import defaultdict, deque

from hookrun.supervisor.clock import Clock

CALLS_PER_SECOND = 10
_MISTAKES = 10
_MISTAKE_WINDOW = 60
_BLOCKED_FOR = 300


class Throttle:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._calls: dict[tuple[str, str], deque[float]] = defaultdict(
            lambda: deque(maxlen=CALLS_PER_SECOND)
        )
        self._mistakes: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_MISTAKES))
        self._blocked_until: dict[str, float] = {}

    def is_blocked(self, caller: str) -> bool:
        until = self._blocked_until.get(caller)
        return until is not None and self._clock.monotonic() < until

    def allows(self, caller: str, callee: str) -> bool:
        recent, now = self._calls[caller, callee], self._clock.monotonic()
        if len(recent) == CALLS_PER_SECOND and now - recent[0] < 1:
            return False
        recent.append(now)
        return True

    def note_mistake(self, caller: str) -> None:
        recent, now = self._mistakes[caller], self._clock.monotonic()
        recent.append(now)
        if len(recent) == _MISTAKES and now - recent[0] < _MISTAKE_WINDOW:
            self._blocked_until[caller] = now + _BLOCKED_FOR

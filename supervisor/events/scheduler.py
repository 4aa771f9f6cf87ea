"""Decides whose deliveries run, and keeps the tables up to date with what became of them.

One loop does all the writing. Each pass records the turns that ended and claims rows for the
workers that are free, in one commit. It runs when a commit may have added work, when a turn ends
or its news has lingered, and when something falls due; with nothing to do it has no timer.
"""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Final

from hookrun.journal.store.delivery_claims import (
    ClaimDue,
    ReclaimLeases,
    due_queues,
    leased_elsewhere,
)
from hookrun.journal.store.delivery_leases import SettleLease
from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.journal.store.delivery_quotas import RecountQuotas
from hookrun.journal.store.delivery_reports import backlog
from hookrun.journal.store.store import Store
from hookrun.protocol.codes import CODES, HostCode, StorageCode
from hookrun.protocol.deliveries import Drained
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import DEFAULT_TENANT
from hookrun.protocol.pacing import Backoff
from hookrun.supervisor.clock import Clock, Timer, unix_ms
from hookrun.supervisor.events.attempt import Attempts
from hookrun.supervisor.events.clock_watch import ClockWatch
from hookrun.supervisor.events.turn import Turn
from hookrun.supervisor.events.watching import Watchers
from hookrun.supervisor.plugins.registries import Registries
from hookrun.supervisor.tools.waking import WakeLoop

# How long news waits for more to share its commit. Real time, like the writer's waits.
_LINGER: Final = 0.05
# Seconds before trying again after trouble that is the host's own.
_RESPITE: Final = Backoff(first=5, longest=60)

_logger = logging.getLogger("hookrun.delivery")


class _Drain:
    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self.tally: Counter[str] = Counter()
        self.quiet: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # Until it has begun to wait.
        self.quiet.cancel()

    def covers(self, key: str) -> bool:
        """The default tenant's is the whole home's."""
        return key.startswith(self.tenant)


class Scheduler:
    def __init__(
        self,
        store: Store,
        registries: Registries,
        events: Collection[str],
        attempts: Attempts,
        policy: DeliveryPolicy,
        clock: Clock,
        watch: ClockWatch,
        watchers: Watchers,
    ) -> None:
        self._store = store
        self._registries = registries
        self._events = events
        self._attempts = attempts
        self._policy = policy
        self._clock = clock
        self._watch = watch
        self._watchers = watchers
        self._turns: dict[str, Turn] = {}
        # By plugin, how many turns running the host's trouble has ended, and when the last did.
        self._troubles: dict[str, tuple[int, float]] = {}
        self._last_served = ""
        self._contended: frozenset[str] = frozenset()
        self._drains: list[_Drain] = []
        self._flushes: list[asyncio.Event] = []
        self._loop = WakeLoop("The delivery scheduler", clock, self._pass)
        self._started = False
        self._starting = asyncio.Lock()
        self._linger: Timer | None = None
        self._lingered = False
        self._troubled = False

    async def start(self) -> None:
        """Take over the backlog, without waiting for any of it. A repeat does nothing."""
        async with self._starting:
            if self._started or self._loop.closed:
                return
            write = self._store.writer.write
            await asyncio.gather(write(RecountQuotas(self._policy)), write(ReclaimLeases()))
            self._started = True
            self.wake()

    def wake(self) -> None:
        if self._started:
            self._loop.wake()

    async def drain(
        self,
        timeout: float | None = None,
        tenant: str = DEFAULT_TENANT,
        *,
        everywhere: bool = True,
        first: Callable[[], Awaitable[None]] | None = None,
    ) -> Drained:
        """Return once nothing is due or running. The timeout is in seconds of real time."""
        self._drains.append(drain := _Drain(tenant))
        try:
            await self.start()
            self._troubles = {
                key: it for key, it in self._troubles.items() if not drain.covers(key)
            }
            async with asyncio.timeout(timeout):
                if first:
                    await first()
                await self._fall_quiet(drain, everywhere)
        except TimeoutError:
            message = f"Deliveries were still running after {timeout:g} s. None is lost."
            raise HookError(HostCode.TIMEOUT, message) from None
        finally:
            self._drains.remove(drain)
        remaining, next_attempt_at = await self._store.read(backlog, tenant or None)
        done = drain.tally
        return Drained(
            delivered=done["delivered"],
            failed=done["failed"],
            dead_letters=done["dead_letter"],
            remaining=remaining,
            next_attempt_at=next_attempt_at,
        )

    async def _fall_quiet(self, drain: _Drain, everywhere: bool) -> None:
        """A plugin that another node is serving is passed over here, and may have more waiting."""

        async def shared() -> bool:
            return everywhere and await self._store.read(leased_elsewhere, drain.tenant)

        while True:
            before = await shared()
            if self._loop.closed:
                raise _closed()
            drain.quiet = asyncio.get_running_loop().create_future()
            self.wake()
            await drain.quiet
            if not (before or await shared()):
                return
            await asyncio.sleep(_LINGER)

    async def flush(self, key: str) -> None:
        """Record what the plugin has done, so that a policy change retires nothing it delivered."""
        turn = self._turns.get(key)
        if turn and turn.news and not self._loop.closed:
            self._flushes.append(flushed := asyncio.Event())
            self.wake()
            await flushed.wait()

    async def close(self, budget: float) -> None:
        """Deliver what is due for up to `budget` seconds, then hand back the rest unharmed."""
        try:
            if self._started and budget > 0:
                with suppress(HookError):
                    await self.drain(budget, everywhere=False)
        finally:
            self._loop.stop()
            await asyncio.shield(self._wind_up())

    async def _wind_up(self) -> None:
        for turn in self._turns.values():
            turn.task.cancel()
        await self._loop.close()
        if self._turns:
            # The last pass may have begun more.
            for turn in self._turns.values():
                turn.task.cancel()
            await asyncio.wait([turn.task for turn in self._turns.values()])
            await self._pass()
        for turn in self._turns.values():
            turn.cell.revoke_nowait()
        for flushed in self._flushes:
            flushed.set()
        self._stop_lingering()
        self._end_drains(_closed())

    async def _pass(self) -> float | None:
        flushes, self._flushes = self._flushes, []
        of_tenants = [drain for drain in self._drains if drain.tenant]
        all_news, self._lingered = self._lingered or self._troubled or bool(flushes), False
        # The writer is FIFO, so the claim sees the settlements sent just before it.
        settling = [
            self._settle(turn)
            for turn in self._turns.values()
            if turn.task.done() or (all_news and turn.news) or self._until_renewal(turn) <= 0
        ]
        busy = {key for key, turn in self._turns.items() if not turn.task.done()}
        results = await asyncio.gather(*settling, self._claim(busy), return_exceptions=True)
        for flushed in flushes:
            flushed.set()
        trouble = next((each for each in results if isinstance(each, BaseException)), None)
        due = results[-1]
        if trouble:
            # The news stays with its turn, so it is the receipt that is tried again, not the hook.
            if not self._troubled:
                _logger.error("Deliveries are held up: %s", trouble)
            self._end_drains(trouble)
            delays = [_RESPITE.first]
        else:
            if self._troubled:
                self.wake()
            await self._end_tenant_drains(of_tenants)
            delays = [(due - unix_ms(self._clock)) / 1000] if isinstance(due, int) else []
            delays += [self._until_renewal(turn) for turn in self._turns.values()]
        self._troubled = trouble is not None
        if not self._turns:
            self._stop_lingering()
            if not self._loop.woken:
                self._end_drains(None)
        return min(delays, default=None)

    async def _end_tenant_drains(self, drains: list[_Drain]) -> None:
        """They need not wait for the home to fall quiet, which it may never do."""
        for drain in drains:
            if not (drain.quiet.done() or any(map(drain.covers, self._turns))):
                due = await self._store.read(due_queues, drain.tenant, unix_ms(self._clock))
                if due <= self._troubles.keys() and not drain.quiet.done():
                    drain.quiet.set_result(None)

    def _count(self, key: str, **outcomes: int) -> None:
        for drain in self._drains:
            if drain.covers(key):
                drain.tally.update(outcomes)

    def _until_renewal(self, turn: Turn) -> float:
        return turn.renewed_at + self._policy.lease / 3 - self._clock.monotonic()

    async def _settle(self, turn: Turn) -> None:
        key, ended, began = turn.lease.key, turn.task.done(), self._clock.monotonic()
        report = SettleLease(
            token=turn.lease.token,
            key=key,
            settlements=tuple(turn.news.values()),
            release=ended,
            renew=self._until_renewal(turn) <= 0,
            now_ms=unix_ms(self._clock),
            policy=self._policy,
        )
        if ended:
            earlier, _ = self._troubles.pop(key, (0, 0))
            if turn.trouble:
                self._troubles[key] = earlier + 1, began
        settled = await self._store.writer.write(report, [turn.cell.claim()])
        if report.renew:
            turn.renewed_at = began
        turn.stopping = not settled.held
        for sent in report.settlements:
            if turn.news[sent.seq] is sent:
                del turn.news[sent.seq]
        if self._drains:
            statuses = Counter[str](each.status for each in settled.recorded)
            self._count(key, failed=sum(each.failed for each in settled.recorded), **statuses)
        for each in settled.recorded:
            if each.status == "dead_letter":
                _logger.warning(
                    "A delivery to %s is now a dead letter: %s", turn.recipient, each.reason
                )
        self._watchers.announce()
        if ended:
            turn.cell.revoke_nowait()
            if self._turns[key] is turn:
                del self._turns[key]
            if turn.trouble and isinstance(CODES[turn.trouble.code], StorageCode):
                raise turn.trouble

    async def _claim(self, busy: set[str]) -> int | None:
        if self._loop.closed:
            return None
        if self._troubled:
            # A turn whose news is stuck keeps its place, even once its lease has run out.
            busy = set(self._turns)
        history = self._watch.look()
        now = history.last_reading
        went_back, self._watch.went_back = self._watch.went_back or self._troubled, False
        claimed = await self._store.writer.write(
            ClaimDue(
                lanes=self._policy.workers - len(busy),
                after=self._last_served,
                busy=frozenset(busy),
                resting=self._resting(now),
                now_ms=now,
                events=json.dumps([*self._events]),
                history=history,
                clock_went_back=went_back,
                contended=self._contended,
                policy=self._policy,
            )
        )
        self._contended = claimed.contended
        for lease in claimed.leases:
            turn = Turn(lease, self._registries, self._attempts, self._clock, self._progressed)
            turn.task.add_done_callback(lambda _: self.wake())
            self._turns[lease.key] = turn
            self._last_served = lease.key
        if claimed.expired:
            self._count(DEFAULT_TENANT, dead_letter=claimed.expired)
            self._watchers.announce()
        if claimed.next_due is not None and claimed.next_due <= now:
            self.wake()
        return claimed.next_due

    def _resting(self, now_ms: int) -> dict[str, int]:
        """Until when to leave alone each plugin whose last turn met the host's trouble."""
        now = self._clock.monotonic()
        waits = {key: at + _RESPITE.delay(n) - now for key, (n, at) in self._troubles.items()}
        for key in [key for key, wait in waits.items() if wait < -_RESPITE.longest]:
            del self._troubles[key]
        return {key: now_ms + ms(wait) for key, wait in waits.items() if wait > 0}

    def _progressed(self) -> None:
        if not self._linger:
            self._linger = asyncio.get_running_loop().call_later(_LINGER, self._linger_over)

    def _linger_over(self) -> None:
        self._linger, self._lingered = None, True
        self.wake()

    def _stop_lingering(self) -> None:
        if self._linger:
            self._linger.cancel()
            self._linger = None

    def _end_drains(self, error: BaseException | None) -> None:
        for quiet in (drain.quiet for drain in self._drains):
            if quiet.done():
                continue
            if error:
                quiet.set_exception(error)
            else:
                quiet.set_result(None)


def _closed() -> HookError:
    return HookError(HostCode.NOT_RUNNING, "The supervisor is closing.")

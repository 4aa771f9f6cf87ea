"""One worker and its open entry. Nothing the worker says is believed beyond that entry."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Raw
from msgspec.structs import replace

from hookrun.protocol.codes import HookCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.framing import FrameError
from hookrun.protocol.messages import (
    Abort,
    AppInfo,
    Declined,
    Entry,
    Exit,
    Found,
    Log,
    Lookup,
    RunHook,
    WorkerMessage,
)
from hookrun.supervisor.clock import Clock, Timer
from hookrun.supervisor.runtime.calls import EntryCalls, Violation
from hookrun.supervisor.runtime.capability import CapabilityTable
from hookrun.supervisor.runtime.cpu import CpuMeter
from hookrun.supervisor.runtime.deadline import Deadline, LostTime
from hookrun.supervisor.runtime.failures import check_budget, give_up, guest_error, timeout_error
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation, invocation_ids
from hookrun.supervisor.runtime.lookups import Lookups
from hookrun.supervisor.runtime.offers import Offers
from hookrun.supervisor.settings.runtime import WorkerSettings
from hookrun.supervisor.tools.waking import Alarm
from hookrun.supervisor.workers.factory import WorkerFactory
from hookrun.supervisor.workers.worker import Death, Worker

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.runner import Runner

# Real seconds for which a dead worker's capability calls may go on ending.
_LAST_CALLS_SECONDS = 2.0
# So many of a worker's lookups are not charged to its deadlines: the first ones read files.
_FREE_LOOKUPS = 16
# A deadline that falls due during one of them is put off, a step at a time, by at most this.
_LOOKUP_STEP, _LOOKUP_SECONDS = 0.005, 0.5


@dataclass(kw_only=True)
class Services:
    """What every worker of one runtime is served by."""

    workers: WorkerFactory
    capabilities: CapabilityTable
    # The hooks that a bundle may register.
    hooks: list[str]
    clock: Clock
    lost_time: LostTime
    settings: WorkerSettings
    app: AppInfo
    # The one that plugins are told the user reads. The application may change it.
    language: str
    # A plugin's settings, with its secrets decrypted.
    config_of: Callable[[Instance], dict[str, Any]] = lambda _: {}
    # Told of the seconds that an installed plugin has computed.
    on_cpu: Callable[[Instance, float], None] = lambda *_: None
    next_id: Callable[[], str] = field(default_factory=invocation_ids)


class Vm:
    """Replaced after a fault, never repaired."""

    _worker: Worker
    _cpu: CpuMeter

    def __init__(self, services: Services, instance: Instance, changed: Callable[[], None]) -> None:
        self.instance = instance
        self.invocation: Invocation | None = None
        self.pid: int | None = None
        # The code and the reason of its end, once it has ended.
        self.fault: tuple[str, str] | None = None
        # Seconds from the last exit until a guest timer is due.
        self.timer_due: float | None = None
        # How many it has run since it was activated.
        self.entries = 0
        # The stored settings that the guest was last given.
        self._config: object = None
        self._services = services
        self._changed = changed
        self._calls: EntryCalls | None = None
        self._offers: Offers | None = None
        self._exit: Exit | None = None
        self._grace: Timer | None = None
        self._lookup: asyncio.Task[None] | None = None
        self._free_lookups = _FREE_LOOKUPS
        self._credit_lookup: Callable[[], None] | None = None
        self._watchdog = Alarm(services.clock, self._check_deadline)
        # Capability calls at work, those still ending after their entry included.
        self._at_work: set[asyncio.Future[Any]] = set()

    async def spawn(self) -> None:
        instance = self.instance
        heap_mb = instance.whole_heap_mb or instance.plugin.manifest.requested_heap_mb
        self._worker = await self._services.workers.spawn(heap_mb, self)
        self.pid = self._worker.pid
        self._cpu = CpuMeter(self.pid, self, self._charge)

    def read_cpu(self) -> None:
        if self.pid is not None:
            self._cpu.read()

    def kill(self) -> None:
        self._fail(HookCode.WORKER_CRASHED, "the worker was stopped")

    async def destroy(self) -> None:
        """Kill the worker, then wait for proof of its death and for its last calls to end."""
        self.kill()
        if self.pid is not None:
            await self._worker.wait()
        if self._at_work:
            await asyncio.wait(self._at_work, timeout=_LAST_CALLS_SECONDS)

    def enter(self, invocation: Invocation) -> None:
        assert self.invocation is None
        if self.fault:
            invocation.settle(invocation.error(*self.fault))
            return
        instance = self.instance
        invocation.started = now = self._services.clock.monotonic()
        try:
            if instance.tenant.limits.cpu_per_minute and invocation.phase in ("hook", "command"):
                check_budget(instance, now)
            if instance.plugin.config is self._config:
                self._worker.send(invocation.message)
            else:
                self._send_with_config(invocation.message)
        except HookError as error:
            invocation.settle(invocation.error(error.code, error.message))
            return
        except (FrameError, UnicodeError) as error:
            problem = f"cannot be given its input: {error}"
            invocation.settle(invocation.error(HookCode.INPUT_INVALID, problem))
            return
        self._open(invocation, now)

    def offer_more(self, runner: Runner) -> None:
        """Unless the next entry needs something checked, or must bring the plugin's settings."""
        instance = self.instance
        if instance.plugin.config is self._config and not instance.tenant.limits.cpu_per_minute:
            self._offers = self._offers or Offers(runner, self._worker)
            self._offers.make()

    def _open(self, invocation: Invocation, now: float) -> None:
        lost = self._services.lost_time
        self.invocation = invocation
        invocation.on_abort = self._abort
        self.entries += 1
        if not self._cpu.watching:
            self._cpu.watch()
        lost.entry_opened()
        lost_so_far = lost.total(now)
        if invocation.within:
            due, allowance = invocation.due, 0.0
        else:
            due = now + invocation.budget - lost_so_far
            allowance = self.instance.settings.timeouts.long_operation
        invocation.deadline = Deadline(lost, due, allowance, self._worker.pid)
        self._watchdog.ring_by(due + lost_so_far)

    def poll(self) -> None:
        """Take the guest's next message now, if it comes at once and nobody else is waiting."""
        if self.invocation and self._services.lost_time.entries == 1:
            self._worker.poll()

    def on_message(self, message: WorkerMessage) -> None:
        invocation = self.invocation
        try:
            if isinstance(message, Declined) and self._offers:
                self._declined(self._offers, message.invocation_id)
                return
            if invocation is None or self._exit or message.invocation_id != invocation.id:
                raise Violation("spoke for an invocation that is not running")
            if self._lookup:
                raise Violation("did not wait for what it had looked up")
            if isinstance(message, Exit):
                self._exited(message)
            elif isinstance(message, Log):
                self._log(invocation, message)
            elif isinstance(message, Lookup):
                self._lookup = asyncio.create_task(self._look_up(invocation, message))
            elif isinstance(message, Declined):
                raise Violation("declined an entry that it was not offered")
            else:
                self._calls = self._calls or self._open_calls(invocation)
                if self._calls.receive(message):
                    self.poll()
        except Violation as violation:
            self._violated(violation)

    def on_death(self, death: Death) -> None:
        if death.host_fault:
            self._fail(RuntimeCode.WORKER_LOST, death.description)
        elif death.cause == "protocol":
            self._fail(HookCode.PROTOCOL_VIOLATION, death.description)
        else:
            self._fail(HookCode.WORKER_CRASHED, death.description)

    def _declined(self, offers: Offers, invocation_id: str) -> None:
        if not (offers.declined(invocation_id) and (invocation := self.invocation)):
            return
        if self._calls or self._lookup:
            raise Violation("declined an entry that it had begun")
        if invocation.aborted:
            self._settle()
        else:
            self.invocation = None
            self._services.lost_time.entries -= 1
            # Only the worker says that it has not spent its time on this one.
            deadline = invocation.deadline
            self.enter(invocation)
            invocation.deadline = deadline
        self._changed()

    def _violated(self, violation: Violation) -> None:
        self._fail(HookCode.PROTOCOL_VIOLATION, f"the worker broke the protocol: it {violation}")

    async def _look_up(self, invocation: Invocation, lookup: Lookup) -> None:
        lookups = self.instance.part(Lookups)
        await lookups.wait_for_turn(self._services.clock)
        self._free_lookups -= 1
        if self._free_lookups >= 0:
            self._credit_lookup = invocation.long_operation()
        try:
            found = await lookups.answer(lookup)
        except Violation as violation:
            self._violated(violation)
        except (HookError, ImportError, OSError) as error:
            self._fail(RuntimeCode.WORKER_LOST, f"the host could not read its data: {error}")
        else:
            if self._credit_lookup:
                self._credit_lookup()
            self._lookup = self._credit_lookup = None
            self._worker.send(Found(invocation.id, Raw(found)))

    def _send_with_config(self, message: Entry) -> None:
        plugin = self.instance.plugin
        handler = isinstance(message, RunHook) and message.max_bytes
        if handler:
            message = replace(message, config=self._services.config_of(self.instance))
        self._worker.send(message)
        if handler or plugin.manifest.is_motrix:
            self._config = plugin.config

    def _charge(self, seconds: float) -> None:
        if self.instance.installed:
            self.instance.tenant.spend_cpu(seconds, self._services.clock.monotonic())
            self._services.on_cpu(self.instance, seconds)

    def _open_calls(self, invocation: Invocation) -> EntryCalls:
        if self._offers:
            self._offers.take_back()
        table = self._services.capabilities
        return EntryCalls(invocation, table, self._worker, self._at_work, self._settle_if_done)

    def _log(self, invocation: Invocation, line: Log) -> None:
        self.instance.log.guest(
            line.level,
            line.message,
            line.fields,
            task_id=invocation.subject,
            invocation_id=invocation.id,
        )

    def _exited(self, message: Exit) -> None:
        self._exit = message
        self.timer_due = None if message.timer_due is None else message.timer_due / 1000
        if self._calls:
            self._calls.close()
        if message.failure and self._offers:
            self._offers.take_back()
        if message.failure and message.failure.cause == "out_of_memory":
            self._fail(HookCode.WORKER_CRASHED, "the worker ran out of memory")
        elif not (self._calls and self._calls.must_wait):
            self._settle()
            self._changed()

    def _settle_if_done(self) -> None:
        # A write that the guest did not await is still ahead of whatever the next entry reads.
        if self._exit and not (self._calls and self._calls.must_wait):
            self._settle()
            self._changed()

    def _check_deadline(self) -> None:
        if (invocation := self.invocation) and (deadline := invocation.deadline):
            now = self._services.clock.monotonic()
            if (due := deadline.due(now)) > now:
                self._watchdog.ring_by(due)
            elif (
                self._credit_lookup and not invocation.within and deadline.earned < _LOOKUP_SECONDS
            ):
                self._credit_lookup()
                self._watchdog.ring_by(now + _LOOKUP_STEP)
            elif invocation.within:
                give_up(invocation, self._services.clock)
            else:
                invocation.abort(timeout_error(invocation))

    def _abort(self, why: HookError) -> None:
        assert self.invocation is not None
        if not self._exit:
            self._worker.send(Abort(self.invocation.id, why.code))
        if self._calls:
            self._calls.close()
        self._grace = self._services.clock.call_later(
            self.instance.settings.timeouts.abort_grace, self._end_grace
        )

    def _end_grace(self) -> None:
        assert self.invocation is not None
        self.invocation.killed = True
        if (why := self.invocation.aborted) and not self.invocation.outcome.done():
            why.details["killed"] = True
            why.message += "; the worker did not stop, and was killed"
        self._fail(HookCode.WORKER_CRASHED, "the worker ignored an abort, and was killed")

    def _fail(self, code: str, reason: str) -> None:
        if self.pid is not None:
            self._cpu.close()
            self._worker.kill()
        if self.fault is None:
            self.fault = code, reason
            self._watchdog.cancel()
            if self._lookup:
                self._lookup.cancel()
            if self.invocation:
                self._settle()
            if self._offers:
                self._offers.take_back()
            self._changed()

    def _settle(self) -> None:
        invocation, left = self.invocation, self._exit
        assert invocation is not None
        if self._grace:
            self._grace.cancel()
        if self._calls:
            self._calls.close()
        outcome: Raw | HookError
        if invocation.aborted:
            outcome = invocation.aborted
        elif left and left.failure:
            excuse = None if left.failure.cause == "rejected" else invocation.host_fault
            outcome = excuse or guest_error(invocation, left.failure)
        elif self.fault:
            outcome = invocation.error(*self.fault)
        else:
            assert left is not None
            outcome = left.output
        self.invocation = self._calls = self._exit = self._grace = None
        self._services.lost_time.entries -= 1
        if self.instance.tenant.limits.cpu_per_minute:
            self._cpu.read()
        if self._offers and not self.fault and (offered := self._offers.next()):
            self._open_offered(offered)
        invocation.settle(outcome)

    def _open_offered(self, invocation: Invocation) -> None:
        invocation.started = now = self._services.clock.monotonic()
        self._worker.entry_opened(invocation.message)
        self._open(invocation, now)
        if invocation.aborted:
            self._abort(invocation.aborted)
        elif invocation.outcome.cancelled():
            # Its caller hears of that in the loop's next turn, and its calls may be read in this.
            invocation.caller_cancelled()

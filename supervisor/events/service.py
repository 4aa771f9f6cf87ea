"""Events as a whole: admitting one, and the parts that deliver it."""

import random
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, TypeVar

from hookrun.journal.store.delivery_admission import (
    AdmitEvent,
    EmitEvent,
    EnqueueCommand,
    NewEvent,
    enqueued_under,
)
from hookrun.journal.store.delivery_policy import JITTER, DeliveryPolicy, ms
from hookrun.journal.store.delivery_replay import ADVICE, DeadLetter, ReplayDeadLetters
from hookrun.journal.store.delivery_reports import DeliveryFilter
from hookrun.journal.store.store import Store
from hookrun.journal.store.tenants import KeepTenant
from hookrun.journal.writer.cells import CellStatus, Claim
from hookrun.journal.writer.failures import storage_errors
from hookrun.journal.writer.operation import WriteOperation
from hookrun.protocol.codes import CommandCode, Reason
from hookrun.protocol.deliveries import Delivery, Emitted, Replayed
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of
from hookrun.supervisor.capabilities.commands import owner_of
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.application import EmittedSpec
from hookrun.supervisor.events.attempt import Attempts, obstacle, recipient
from hookrun.supervisor.events.clock_watch import ClockWatch
from hookrun.supervisor.events.commands import CommandSpec
from hookrun.supervisor.events.scheduler import Scheduler
from hookrun.supervisor.events.spec import EventSpec
from hookrun.supervisor.events.sweeper import Sweeper
from hookrun.supervisor.events.watching import Watchers
from hookrun.supervisor.plugins.registries import Registries
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Registry, Snapshot

T = TypeVar("T")

# A write, and the plugins whose policies it relies on.
_Plan = tuple[WriteOperation[T], Collection[Instance]]


class Events:
    """Build it on the supervisor's loop. Nothing is delivered before `start` or a drain."""

    def __init__(
        self,
        store: Store,
        registries: Registries,
        commands: CommandSpec,
        emitted: EmittedSpec,
        policy: DeliveryPolicy,
        clock: Clock,
        jitter: Callable[[], float] | None = None,
    ) -> None:
        self._store = store
        self._emitted = emitted
        self._commands = commands
        self._policy = policy
        self._clock = clock
        self._specs: dict[str, EventSpec] = {commands.name: commands}
        self._watch = watch = ClockWatch(store, clock)
        self._sweeper = Sweeper(store.writer, policy, clock, watch)
        self.watchers = Watchers(store)
        attempts = Attempts(
            self._spec_of, policy, clock, jitter or partial(random.uniform, *JITTER)
        )
        self.scheduler = Scheduler(
            store, registries, emitted.declared, attempts, policy, clock, watch, self.watchers
        )
        registries.wiring.before_change.append(self.scheduler.flush)
        # A policy change may have retired deliveries, or closed a breaker.
        registries.wiring.after_change.append(lambda _: self._committed(may_be_due=True))

    def declare(self, spec: EventSpec) -> None:
        self._specs[spec.name] = spec

    async def start(self) -> None:
        await self.scheduler.start()
        self._sweeper.loop.wake()

    async def close(self, budget: float) -> None:
        try:
            await self.scheduler.close(budget)
        finally:
            self.watchers.close()
            await self._sweeper.loop.close()

    async def admit(
        self,
        registry: Registry,
        event: NewEvent,
        transaction: Callable[[AdmitEvent], WriteOperation[T]],
        claims: Iterable[Claim] = (),
    ) -> T:
        """Commit the event and a delivery for each subscriber, as part of `transaction`."""
        spec = self._spec_of(event.name, event.emitted)

        def plan(snapshot: Snapshot) -> _Plan[T]:
            subscribers = spec.subscribers(snapshot, event.topic)
            admission = AdmitEvent(
                event=event,
                recipients=tuple(recipient(each) for each in subscribers),
                payload=spec.payload,
                now_ms=unix_ms(self._clock),
                policy=self._policy,
            )
            return transaction(admission), spec.concerned(snapshot, event.topic)

        return await self._write(registry, plan, tuple(claims))

    async def emit(
        self, registry: Registry, name: str, body: bytes, key: str | None, delay: float
    ) -> Emitted:
        tenant, now = registry.tenant, unix_ms(self._clock)
        event = NewEvent(
            name=name,
            tenant=tenant.prefix,
            topic=name,
            body=body,
            occurred_at=now,
            delay_ms=ms(delay),
            subject={"kind": "event", "event": name, "key": key},
        )
        transaction = partial(EmitEvent, tenant=KeepTenant(tenant.name, now))
        return await self.admit(registry, event, transaction, [tenant.cell.claim()])

    async def enqueue(
        self, registry: Registry, command_id: str, args: Any, key: str | None
    ) -> Delivery:
        """What could never run is refused now, while the caller is there to hear."""
        with storage_errors():
            if earlier := enqueued_under(self._store.db, registry.tenant.prefix, command_id, key):
                return earlier
        event = NewEvent(
            tenant=registry.tenant.prefix,
            name=self._commands.name,
            topic=command_id,
            body=await self._commands.vet(_owner(registry, command_id), command_id, args),
            occurred_at=unix_ms(self._clock),
            subject={"kind": "command", "command_id": command_id, "key": key},
        )

        def transaction(admission: AdmitEvent) -> EnqueueCommand:
            if not admission.recipients:
                lost = f"nothing was queued: it no longer has {command_id}"
                raise HookError(
                    CommandCode.NOT_FOUND, lost, plugin_id=_owner(registry, command_id).id
                )
            return EnqueueCommand(admission, key)

        return await self.admit(registry, event, transaction)

    async def replay(
        self,
        registry: Registry,
        ids: tuple[str, ...] | None,
        wanted: DeliveryFilter,
        *,
        upgrade: bool,
    ) -> Replayed:
        def plan(snapshot: Snapshot) -> _Plan[Replayed]:
            instances = snapshot.instances.values()
            replay = ReplayDeadLetters(
                ids=ids,
                wanted=wanted,
                upgrade=upgrade,
                plugins={i.key: obstacle(i.plugin) or recipient(i) for i in instances},
                rebuild=partial(self._rebuild, snapshot),
                now_ms=unix_ms(self._clock),
                policy=self._policy,
            )
            return replay, instances

        return await self._write(registry, plan)

    def _rebuild(
        self, snapshot: Snapshot, letter: DeadLetter, body: bytes, delivery: DeliveryEnvelope
    ) -> bytes | Reason:
        spec = self._spec_of(letter.hook, letter.emitted)
        subscribers = spec.subscribers(snapshot, spec.topic(letter, body))
        if snapshot.instances[id_of(letter.key)] not in subscribers:
            return Reason.IDENTITY_MISSING
        return spec.payload(body, delivery)

    def _spec_of(self, name: str, emitted: bool) -> EventSpec:
        if not (emitted or name in self._specs):
            raise ValueError(f"there is no event {name}")
        return self._emitted if emitted else self._specs[name]

    async def _write(
        self,
        registry: Registry,
        plan: Callable[[Snapshot], _Plan[T]],
        claims: tuple[Claim, ...] = (),
    ) -> T:
        """A change of a plugin that the write relies on precedes the plan, or follows the commit.

        If one comes between, the writer refuses, and we wait for the change and plan again.
        """
        while True:
            write, concerned = plan(registry.snapshot)
            try:
                return await self._store.writer.write(
                    write, (*claims, *(each.claim for each in concerned))
                )
            except HookError as error:
                changed = next(
                    (i for i in concerned if i.cell.name == error.details.get("cell")), None
                )
                if changed is None or changed.cell.status is CellStatus.UNCERTAIN:
                    raise
                if await registry.settled(changed.id) is changed:
                    raise
            finally:
                # Also when cancelled or in doubt: the write may have committed.
                self._committed(may_be_due=bool(concerned))

    def _committed(self, *, may_be_due: bool) -> None:
        self._watch.look()
        self._sweeper.count_commit()
        self.watchers.announce()
        if may_be_due:
            self.scheduler.wake()


def _owner(registry: Registry, command_id: str) -> Instance:
    owner = registry.require(owner_of(command_id))
    if reason := obstacle(owner.plugin):
        message = f"nothing was queued: {ADVICE[reason]}"
        raise HookError(CommandCode.NOT_AVAILABLE, message, plugin_id=owner.id)
    return owner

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
from hookrun.journal.store.delivery_replay import (
    ADVICE,
    DeadLetter,
    DiscardDeadLetters,
    ReplayDeadLetters,
)
from hookrun.journal.store.delivery_reports import DeliveryFilter
from hookrun.journal.store.outbox import AdmitFromOutbox, OutboxRow
from hookrun.journal.store.store import Store
from hookrun.journal.store.tenants import KeepTenant
from hookrun.journal.writer.cells import CellStatus, Claim
from hookrun.journal.writer.operation import WriteOperation
from hookrun.protocol.codes import CommandCode, Reason, StorageCode
from hookrun.protocol.deliveries import Delivery, Drained, Emitted, Replayed
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of, tenant_prefix
from hookrun.supervisor.capabilities.commands import owner_of
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.application import EmittedSpec
from hookrun.supervisor.events.attempt import Attempts, obstacle, recipient
from hookrun.supervisor.events.clock_watch import ClockWatch
from hookrun.supervisor.events.commands import CommandSpec
from hookrun.supervisor.events.outbox import OutboxReader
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
        self._registries = registries
        self._emitted = emitted
        self._commands = commands
        self._policy = policy
        self._clock = clock
        self._specs: dict[str, EventSpec] = {commands.name: commands}
        self._watch = watch = ClockWatch(store, clock)
        self._sweeper = Sweeper(store, policy, clock, watch)
        self.watchers = Watchers(store)
        self.outbox = OutboxReader(store, self._admit_from_outbox)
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

    async def open(self) -> None:
        """Before anything else."""
        await self._watch.open()

    async def start(self) -> None:
        await self.scheduler.start()
        self._sweeper.loop.wake()
        self.outbox.start()

    async def drain(self, tenant: str | None, timeout: float | None) -> Drained:
        """What has been committed to the outbox counts as due."""
        flush = partial(self.outbox.flush, tenant)
        return await self.scheduler.drain(timeout, tenant_prefix(tenant), first=flush)

    async def close(self, budget: float) -> None:
        try:
            await self.outbox.close()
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
            admission = self._admission(spec, snapshot, event)
            return transaction(admission), spec.concerned(snapshot, event.topic)

        return await self._write(registry, plan, tuple(claims))

    async def emit(
        self, registry: Registry, name: str, body: bytes, key: str | None, delay: float
    ) -> Emitted:
        tenant, now = registry.tenant, unix_ms(self._clock)
        event = _emitted(tenant.prefix, name, body, key, now, ms(delay))
        transaction = partial(EmitEvent, tenant=KeepTenant(tenant.name, now))
        return await self.admit(registry, event, transaction, [tenant.cell.claim()])

    async def enqueue(
        self, registry: Registry, command_id: str, args: Any, key: str | None
    ) -> Delivery:
        """What could never run is refused now, while the caller is there to hear."""
        tenant = registry.tenant.prefix
        if key and (earlier := await self._store.read(enqueued_under, tenant, command_id, key)):
            return earlier
        event = NewEvent(
            tenant=tenant,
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

    async def discard(self, ids: tuple[str, ...] | None, wanted: DeliveryFilter) -> int:
        some, total = DiscardDeadLetters(ids, wanted), 0
        while True:
            total += (count := await self._store.writer.write(some))
            if ids is not None or count < some.limit:
                return total

    async def _admit_from_outbox(self, name: str | None, rows: list[OutboxRow]) -> int:
        registry, spec = await self._registries.whole(name), self._emitted
        tenant = registry.tenant

        def plan(snapshot: Snapshot) -> _Plan[int]:
            now, events = unix_ms(self._clock), {}
            for row in rows:
                delay = max(0, row.due_ms - now)
                event = _emitted(tenant.prefix, row.event, row.body, row.key, now, delay)
                admission = self._admission(spec, snapshot, event)
                events[row.seq] = EmitEvent(admission, KeepTenant(name, now))
            topics = {row.event for row in rows}
            concerned = {each for topic in topics for each in spec.concerned(snapshot, topic)}
            return AdmitFromOutbox(events), concerned

        return await self._write(registry, plan, (tenant.cell.claim(),))

    def _admission(self, spec: EventSpec, snapshot: Snapshot, event: NewEvent) -> AdmitEvent:
        return AdmitEvent(
            event=event,
            recipients=tuple(map(recipient, spec.subscribers(snapshot, event.topic))),
            payload=spec.payload,
            now_ms=unix_ms(self._clock),
            policy=self._policy,
        )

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
        So it does after another node's change to any plugin, which may have added a subscriber.
        """
        while True:
            (write, concerned), seen = plan(registry.snapshot), registry.revision
            try:
                return await self._store.writer.write(
                    write, (*claims, registry.claim, *(each.claim for each in concerned))
                )
            except HookError as error:
                if error.code == StorageCode.STALE:
                    await self._registries.peers.catch_up(registry)
                    if registry.revision > seen:
                        continue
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


def _emitted(
    tenant: str, name: str, body: bytes, key: str | None, now_ms: int, delay_ms: int
) -> NewEvent:
    return NewEvent(
        name=name,
        tenant=tenant,
        topic=name,
        body=body,
        occurred_at=now_ms,
        delay_ms=delay_ms,
        subject={"kind": "event", "event": name, "key": key},
    )


def _owner(registry: Registry, command_id: str) -> Instance:
    owner = registry.require(owner_of(command_id))
    if reason := obstacle(owner.plugin):
        message = f"nothing was queued: {ADVICE[reason]}"
        raise HookError(CommandCode.NOT_AVAILABLE, message, plugin_id=owner.id)
    return owner

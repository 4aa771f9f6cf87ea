"""An application's own events. One spec serves them all: an event's name is its topic."""

from collections.abc import Collection
from functools import partial

import msgspec

from hookrun.journal.store.delivery_claims import LeasedDelivery
from hookrun.journal.store.delivery_replay import DeadLetter
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.messages import Attempt, RunHook
from hookrun.supervisor.events.spec import EventSpec, Send
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Snapshot
from hookrun.supervisor.runtime.runtime import Runtime

_well_formed = msgspec.json.Decoder(msgspec.Raw).decode


class EmittedSpec(EventSpec):
    def __init__(self, runtime: Runtime, declared: Collection[str]) -> None:
        # Any other is stored, and waits for an owner whose functions its handlers can count on.
        self.declared = declared
        self._runtime = runtime

    def concerned(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        return snapshot.subscribed(topic)

    def subscribers(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        return snapshot.handling(topic)

    def topic(self, letter: DeadLetter, body: bytes) -> str:
        return letter.hook

    def payload(self, body: bytes, delivery: DeliveryEnvelope) -> bytes:
        return body

    def prepare(self, row: LeasedDelivery, instance: Instance, permissions: frozenset[str]) -> Send:
        return partial(self._send, row, _well_formed(row.payload), instance, permissions)

    async def _send(
        self, row: LeasedDelivery, event: msgspec.Raw, instance: Instance, held: frozenset[str]
    ) -> None:
        attempt = Attempt(row.id, row.attempts + 1)
        with self._runtime.trace(instance, row.hook) as trace:
            trace.args_bytes = size = len(event)
            message = RunHook(
                trace.id, row.hook, event, is_event=True, max_bytes=size, delivery=attempt
            )
            await self._runtime.run(trace, message, timeout="post_hook", ceiling=held)

"""A queued command is an event whose one subscriber is the plugin that has the command."""

from functools import partial

import msgspec

from hookrun.journal.store.delivery_claims import LeasedDelivery
from hookrun.journal.store.delivery_replay import DeadLetter
from hookrun.protocol.codes import CommandCode
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.protocol.errors import HookError
from hookrun.supervisor.capabilities.commands import Commands, encoded, owner_of
from hookrun.supervisor.events.spec import EventSpec, Send
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Snapshot


class CommandSpec(EventSpec):
    name = "command"

    def __init__(self, commands: Commands) -> None:
        self._commands = commands

    async def vet(self, instance: Instance, command_id: str, args: object) -> bytes:
        """The arguments as JSON, if the plugin has the command and it accepts them."""
        payload = encoded("arguments", args)
        await self._commands.vet(instance, command_id, payload, instance)
        return bytes(payload)

    def concerned(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        return [owner] if (owner := snapshot.instances.get(owner_of(topic))) else []

    def subscribers(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        owners = self.concerned(snapshot, topic)
        return [o for o in owners if o.plugin.runnable and topic in o.plugin.manifest.commands]

    def topic(self, letter: DeadLetter, body: bytes) -> str:
        return letter.command_id or ""

    def payload(self, body: bytes, delivery: DeliveryEnvelope) -> bytes:
        return body

    def prepare(self, row: LeasedDelivery, instance: Instance, permissions: frozenset[str]) -> Send:
        args = msgspec.json.decode(row.payload, type=msgspec.Raw)
        return partial(self._send, instance, row.command_id or "", args, permissions)

    async def _send(
        self, instance: Instance, command_id: str, args: msgspec.Raw, permissions: frozenset[str]
    ) -> None:
        try:
            await self._commands.run(instance, command_id, args, ceiling=permissions)
        except HookError as error:
            if error.code not in (CommandCode.RESULT_TOO_LARGE, CommandCode.RESULT_INVALID):
                raise
            # The work is done, and nobody reads its result.
            instance.log.failure(self.name, error, None, command=command_id)

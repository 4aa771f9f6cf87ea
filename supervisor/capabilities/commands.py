"""Running a plugin's command, for the host or for another plugin."""

import gc
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from hookrun.protocol import limits
from hookrun.protocol.codes import CommandCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.exact_json import exact_json
from hookrun.protocol.keys import hookctl
from hookrun.protocol.manifest.model import Command, Schema
from hookrun.protocol.messages import NULL, RunCommand
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import CALLER, Invocation
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.runtime.runtime import Runtime

# Deeper than any schema reaches, and far short of where a decoder gives up.
_DEPTH = 64

_CODES = {
    "arguments": (CommandCode.ARGS_TOO_LARGE, CommandCode.ARGS_INVALID),
    "result": (CommandCode.RESULT_TOO_LARGE, CommandCode.RESULT_INVALID),
}


def owner_of(command_id: str) -> str:
    return ".".join(command_id.split(".", 2)[:2])


def encoded(what: str, value: Any) -> Raw:
    try:
        return Raw(exact_json(what, value))
    except ValueError as error:
        raise HookError(_CODES[what][1], str(error)) from None


def decoded(what: str, payload: Raw) -> Any:
    """A command's arguments or result, if within the limits of size and depth."""
    too_large, invalid = _CODES[what]
    if len(payload) > limits.COMMAND_BYTES:
        raise HookError(too_large, f"the {what} must fit {limits.COMMAND_BYTES} bytes of JSON")
    try:
        value = msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HookError(invalid, f"the {what} cannot be read: {error}") from None
    level = [value]
    for _ in range(_DEPTH):
        # The members of every list and dict, with no loop in Python to hold up the event loop.
        if not (level := gc.get_referents(*level)):
            break
    if {dict, list}.isdisjoint(map(type, level)):
        return value
    raise HookError(invalid, f"the {what} must not nest deeper than {_DEPTH} levels")


class Commands:
    def __init__(self, runtime: Runtime, schemas: Schemas) -> None:
        self._runtime = runtime
        self._schemas = schemas

    async def call(self, registry: Registry, command_id: str, args: Any) -> Any:
        """The host's own call, which may reach a command that is not public."""
        payload = NULL if args is None else encoded("arguments", args)
        plugin_id, parent = owner_of(command_id), CALLER.get()
        callee: Instance | None = registry.require(plugin_id)
        while callee and callee.plugin.runnable:
            try:
                result = await self.run(callee, command_id, payload, parent=parent)
                return msgspec.json.decode(result)
            except HookError as error:
                if error.code != RuntimeCode.ADMISSION_CLOSED:
                    raise
            callee = await registry.settled(plugin_id)
        why = f"cannot run; {hookctl(f'plugins show {plugin_id}', registry.tenant.prefix)} says why"
        raise HookError(CommandCode.NOT_AVAILABLE, why, plugin_id=plugin_id)

    async def run(
        self,
        callee: Instance,
        command_id: str,
        args: Raw,
        *,
        parent: Invocation | None = None,
        scope: object = None,
        ceiling: frozenset[str] | None = None,
    ) -> Raw:
        """One recorded entry, with its arguments and its result checked."""
        subject = parent.subject if parent and parent.instance.tenant is callee.tenant else None
        # A caller's large values must not hold up the callee's other calls.
        asker = parent.instance if parent else callee
        with self._runtime.trace(callee, command_id, subject, parent) as trace:
            try:
                trace.args_bytes = len(args)
                command = await self.vet(callee, command_id, args, asker)
                entry = RunCommand(trace.id, command_id, args)
                result = await self._runtime.run(trace, entry, scope=scope, ceiling=ceiling)
                trace.result_bytes = len(result)
                await self._check("result", result, command.result_schema, asker)
            except HookError as error:
                error.about(callee.id)
                raise
        return result

    def record_refusal(
        self, callee: Instance, command_id: str, caller: Invocation, refusal: HookError
    ) -> None:
        with suppress(HookError), self._runtime.trace(callee, command_id, caller.subject, caller):
            raise refusal

    async def vet(self, callee: Instance, command_id: str, args: Raw, asker: Instance) -> Command:
        """The command, if the plugin declares it and it accepts these arguments."""
        command = callee.plugin.manifest.commands.get(command_id)
        if command is None:
            declared = ", ".join(callee.plugin.manifest.commands) or "none"
            missing = f"declares no command {command_id}; it has: {declared}"
            raise HookError(CommandCode.NOT_FOUND, missing, plugin_id=callee.id)
        await self._check("arguments", args, command.args_schema, asker)
        return command

    async def _check(self, what: str, payload: Raw, schema: Schema | None, asker: Instance) -> None:
        value = decoded(what, payload)
        if schema and (
            problems := await self._schemas.problems(schema, value, asker, len(payload))
        ):
            message = f"invalid {what}: {'; '.join(problems)}"
            raise HookError(_CODES[what][1], message, details={"problems": problems})

"""Running a plugin's command, for the host or for another plugin."""

import gc
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from hookrun.protocol import limits
from hookrun.protocol.codes import CommandCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import Command, Schema
from hookrun.protocol.messages import NULL, RunCommand
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.registry import InstalledPlugin, Registry
from hookrun.supervisor.runtime.invocation import CALLER, Invocation
from hookrun.supervisor.runtime.runtime import Runtime

NESTED_CALLS = 8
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
        return Raw(msgspec.json.encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise HookError(_CODES[what][1], f"the {what} cannot be JSON: {error}") from None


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
    def __init__(self, runtime: Runtime, registry: Registry, schemas: Schemas) -> None:
        self._runtime = runtime
        self._registry = registry
        self._schemas = schemas

    async def call(self, command_id: str, args: Any) -> Any:
        """The host's own call, which may reach a command that is not public."""
        payload = NULL if args is None else encoded("arguments", args)
        plugin_id, parent = owner_of(command_id), CALLER.get()
        plugin: InstalledPlugin | None = self._registry.require(plugin_id)
        while plugin and plugin.runnable:
            try:
                result = await self.run(plugin, command_id, payload, parent=parent)
                return msgspec.json.decode(result)
            except HookError as error:
                if error.code != RuntimeCode.ADMISSION_CLOSED:
                    raise
            plugin = await self._runtime.settled(plugin_id)
        why = f"cannot run; `hookctl plugins show {plugin_id}` says why"
        raise HookError(CommandCode.NOT_AVAILABLE, why, plugin_id=plugin_id)

    async def run(
        self,
        plugin: InstalledPlugin,
        command_id: str,
        args: Raw,
        *,
        parent: Invocation | None = None,
        ceiling: frozenset[str] | None = None,
    ) -> Raw:
        """One recorded entry, with its arguments and its result checked."""
        task_id = parent.task_id if parent else None
        # A caller's large values must not hold up the callee's other calls.
        payer = parent.plugin.id if parent else plugin.id
        with self._runtime.trace(plugin, command_id, task_id, parent) as trace:
            try:
                trace.args_bytes = len(args)
                if trace.parent:
                    check_nesting(trace.parent, plugin.id)
                command = await self.vet(plugin, command_id, args, payer)
                entry = RunCommand(trace.id, command_id, args)
                result = await self._runtime.run(trace, "command", entry, ceiling=ceiling)
                trace.result_bytes = len(result)
                await self._check("result", result, command.result_schema, payer)
            except HookError as error:
                error.plugin_id = plugin.id
                raise
        return result

    def record_refusal(
        self, plugin: InstalledPlugin, command_id: str, caller: Invocation, refusal: HookError
    ) -> None:
        with suppress(HookError), self._runtime.trace(plugin, command_id, caller.task_id, caller):
            raise refusal

    async def vet(self, plugin: InstalledPlugin, command_id: str, args: Raw, payer: str) -> Command:
        """The command, if the plugin declares it and it accepts these arguments."""
        command = plugin.manifest.commands.get(command_id)
        if command is None:
            declared = ", ".join(plugin.manifest.commands) or "none"
            missing = f"declares no command {command_id}; it has: {declared}"
            raise HookError(CommandCode.NOT_FOUND, missing, plugin_id=plugin.id)
        await self._check("arguments", args, command.args_schema, payer)
        return command

    async def _check(self, what: str, payload: Raw, schema: Schema | None, payer: str) -> None:
        value = decoded(what, payload)
        if schema and (
            problems := await self._schemas.problems(schema, value, payer, len(payload))
        ):
            message = f"invalid {what}: {'; '.join(problems)}"
            raise HookError(_CODES[what][1], message, details={"problems": problems})


def check_nesting(parent: Invocation, callee: str) -> None:
    if callee in parent.chain:
        path = " > ".join((*parent.chain, callee))
        raise HookError(RuntimeCode.REENTRANT_CALL, f"{path} would enter a plugin twice")
    if len(parent.chain) > NESTED_CALLS:
        raise HookError(CommandCode.CHAIN_TOO_DEEP, f"calls may nest {NESTED_CALLS} deep")

"""`commands.execute`: a guest's call to another plugin, or to the application."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Raw

from hookrun.protocol.calls.commands import ExecuteCommand
from hookrun.protocol.codes import CommandCode, HookCode, HostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.capabilities import commands
from hookrun.supervisor.capabilities.threads import Threads
from hookrun.supervisor.capabilities.throttle import CALLS_PER_SECOND, Throttle
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.registry import InstalledPlugin, Registry
from hookrun.supervisor.runtime.capability import Capability
from hookrun.supervisor.runtime.invocation import CALLER, Invocation

AppCommand = Callable[[Any], Any]

# The caller's own doing, or the host's load. Of anything else it learns only that it failed.
_TOLD_IN_FULL = {
    *(set(CommandCode) - {CommandCode.NOT_FOUND, CommandCode.RESULT_INVALID}),
    RuntimeCode.REENTRANT_CALL,
    RuntimeCode.CAP_EXCEEDED,
    RuntimeCode.QUEUE_FULL,
    RuntimeCode.QUEUE_TIMEOUT,
}
# Raised by a `host.call` in an application's command, these are the guest's doing too.
_OF_THE_CHAIN = {RuntimeCode.REENTRANT_CALL, CommandCode.CHAIN_TOO_DEEP}
_TOLD_AS: dict[str, str] = {
    CommandCode.RESULT_INVALID: CommandCode.RESULT_INVALID,
    RuntimeCode.ADMISSION_CLOSED: CommandCode.NOT_AVAILABLE,
    RuntimeCode.GENERATION_STALE: CommandCode.NOT_AVAILABLE,
    RuntimeCode.SHUTTING_DOWN: CommandCode.NOT_AVAILABLE,
}

# Refusals are recorded at the rate of one more callee, so a loop of them cannot fill the disk.
_REFUSALS = "refusals"
_THREADS_PER_PLUGIN = 8

_logger = logging.getLogger("hookrun.commands")


class Execute:
    def __init__(
        self,
        plugins: commands.Commands,
        registry: Registry,
        application: Mapping[str, AppCommand],
        clock: Clock,
    ) -> None:
        for command_id, function in application.items():
            if not (command_id.startswith("app.") and _is_full(command_id) and callable(function)):
                problem = f"commands: {command_id!r} must be a function named like app.orders.get"
                raise HookError(HostCode.INVALID_ARGUMENT, problem)
        self._plugins = plugins
        self._registry = registry
        self._application = dict(application)
        self._throttle = Throttle(clock)
        self._threads = Threads(_THREADS_PER_PLUGIN)

    def rows(self) -> list[Capability[Any]]:
        return [Capability("commands.execute", ExecuteCommand, self._execute)]

    def close(self) -> None:
        self._threads.close()

    async def _execute(self, caller: Invocation, call: ExecuteCommand, _: bytes | None) -> Raw:
        try:
            if plugin := self._admit(caller, call.id):
                return await self._plugins.run(plugin, call.id, call.args, parent=caller)
            return await self._call_application(caller, call)
        except HookError as error:
            if error.code == CommandCode.ARGS_INVALID:
                self._throttle.note_mistake(caller.plugin.id)
            raise _as_told(error) from None

    def _admit(self, caller: Invocation, command_id: str) -> InstalledPlugin | None:
        """The callee, or None for the application."""
        plugin = self._registry.get(commands.owner_of(command_id))
        try:
            self._gate(caller, command_id, plugin)
        except HookError as refusal:
            declared = plugin and command_id in plugin.manifest.commands
            if plugin and declared and self._throttle.allows(caller.plugin.id, _REFUSALS):
                self._plugins.record_refusal(plugin, command_id, caller, refusal)
            raise
        return plugin

    def _gate(self, caller: Invocation, command_id: str, plugin: InstalledPlugin | None) -> None:
        if not _is_full(command_id):
            raise HookError(CommandCode.ACCESS_DENIED, "an id reads publisher.plugin.command")
        callee = commands.owner_of(command_id)
        commands.check_nesting(caller, callee)
        if command_id not in caller.plugin.manifest.invokes_commands:
            raise HookError(CommandCode.ACCESS_DENIED, "list the command in `invokesCommands`")
        if command_id in self._application:
            return
        if not (plugin and plugin.runnable):
            raise HookError(CommandCode.NOT_AVAILABLE, f"{callee} is not installed and enabled")
        command = plugin.manifest.commands.get(command_id)
        if not (command and command.public):
            raise HookError(CommandCode.NOT_PUBLIC, f"{command_id} is not a public command")
        if self._throttle.is_blocked(caller.plugin.id):
            raise HookError(CommandCode.CALLER_THROTTLED, "too many calls had invalid arguments")
        if not self._throttle.allows(caller.plugin.id, callee):
            rate = f"more than {CALLS_PER_SECOND} calls to {callee} in a second"
            raise HookError(CommandCode.RATE_LIMITED, rate)

    async def _call_application(self, caller: Invocation, call: ExecuteCommand) -> Raw:
        function, args = self._application[call.id], commands.decoded("arguments", call.args)
        CALLER.set(caller)
        try:
            result = await self._threads.call(caller.plugin.id, function, args)
        except Exception as error:
            if isinstance(error, HookError) and error.code in _OF_THE_CHAIN:
                raise
            _logger.exception("%s failed for %s", call.id, caller.plugin.id)
            raise HookError(CommandCode.HANDLER_THREW, "the command failed") from None
        payload = commands.encoded("result", result)
        commands.decoded("result", payload)
        return payload


def _is_full(command_id: str) -> bool:
    return command_id.count(".") >= 2


def _as_told(error: HookError) -> HookError:
    """Plugins look for the code in the message too."""
    if error.code in _TOLD_IN_FULL:
        return HookError(error.code, f"{error.code}: {error.message}")
    if error.code == HookCode.TIMEOUT and error.details.get("activating"):
        code: str = CommandCode.ACTIVATION_TIMEOUT
    else:
        code = _TOLD_AS.get(error.code, CommandCode.HANDLER_THREW)
    return HookError(code, code)

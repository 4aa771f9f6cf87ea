"""`commands.execute`: a guest's call to another plugin, or to the application."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Final

from msgspec import Raw

from hookrun.protocol.calls.commands import ExecuteCommand
from hookrun.protocol.codes import CommandCode, Fault, HookCode, HostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import plugin_key
from hookrun.protocol.pacing import Breaker, BreakerRule, RateLimiter
from hookrun.supervisor.app.functions import OF_THE_CHAIN
from hookrun.supervisor.capabilities import commands
from hookrun.supervisor.capabilities.functions import RunScope, application_threads
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.runtime.capability import Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import CALLER, Invocation
from hookrun.supervisor.runtime.runtime import check_nesting

AppCommand = Callable[[Any], Any]

CALLS_PER_SECOND: Final = 10
_MISTAKES: Final = BreakerRule(threshold=10, window=60, pause=300)
# Refusals are recorded at the rate of one more callee, so a loop of them cannot fill the disk.
_REFUSALS: Final = "refusals"
# Plugins know these by another name.
_CALLEE_GONE: Final = {
    RuntimeCode.ADMISSION_CLOSED,
    RuntimeCode.GENERATION_STALE,
    RuntimeCode.SHUTTING_DOWN,
}
_BAD_RESULT: Final = {
    CommandCode.RESULT_INVALID,
    CommandCode.RESULT_TOO_LARGE,
    CommandCode.SCHEMA_COMPILE_FAILED,
}

_logger = logging.getLogger("hookrun.commands")


class _Calling:
    """A part of an instance: how fast it calls others, and how often with wrong arguments."""

    def __init__(self, _: Instance) -> None:
        self.rates: defaultdict[str, RateLimiter] = defaultdict(
            lambda: RateLimiter(CALLS_PER_SECOND, CALLS_PER_SECOND)
        )
        self.mistakes = Breaker()

    def note_mistake(self, now: float) -> None:
        if not self.mistakes.is_open(now):
            self.mistakes = Breaker(self.mistakes.failures).after_failure(now, _MISTAKES)


class Execute:
    def __init__(
        self,
        plugins: commands.Commands,
        application: Mapping[str, AppCommand],
        clock: Clock,
    ) -> None:
        for command_id, function in application.items():
            if not (command_id.startswith("app.") and _is_full(command_id) and callable(function)):
                problem = f"commands: {command_id!r} must be a function named like app.orders.get"
                raise HookError(HostCode.INVALID_ARGUMENT, problem)
        self._plugins = plugins
        self._application = dict(application)
        self._clock = clock

    def rows(self) -> list[Capability[Any]]:
        return [Capability("commands.execute", ExecuteCommand, self._execute)]

    async def _execute(self, caller: Invocation, call: ExecuteCommand, _: bytes | None) -> Raw:
        try:
            if callee := self._admit(caller, call.id):
                run = caller.scope if isinstance(caller.scope, RunScope) else None
                return await self._plugins.run(callee, call.id, call.args, parent=caller, scope=run)
            return await self._call_application(caller, call)
        except HookError as error:
            if error.code == CommandCode.ARGS_INVALID:
                caller.instance.part(_Calling).note_mistake(self._clock.monotonic())
            raise _as_told(error) from None

    def _admit(self, caller: Invocation, command_id: str) -> Instance | None:
        """The callee, or None for the application."""
        callee = caller.instance.tenant.registry.get(commands.owner_of(command_id))
        try:
            self._gate(caller, command_id, callee)
        except HookError as refusal:
            declared = callee and command_id in callee.plugin.manifest.commands
            if callee and declared and self._within_rate(caller, _REFUSALS):
                self._plugins.record_refusal(callee, command_id, caller, refusal)
            raise
        return callee

    def _gate(self, caller: Invocation, command_id: str, callee: Instance | None) -> None:
        if not _is_full(command_id):
            raise HookError(CommandCode.ACCESS_DENIED, "an id reads publisher.plugin.command")
        owner = commands.owner_of(command_id)
        tenant = caller.instance.tenant.prefix
        check_nesting(caller, plugin_key(tenant, owner))
        if command_id not in caller.plugin.manifest.invokes_commands:
            raise HookError(CommandCode.ACCESS_DENIED, "list the command in `invokesCommands`")
        if command_id in self._application and not tenant:
            return
        if not (callee and callee.plugin.runnable):
            raise HookError(CommandCode.NOT_AVAILABLE, f"{owner} is not installed and enabled")
        command = callee.plugin.manifest.commands.get(command_id)
        if not (command and command.public):
            raise HookError(CommandCode.NOT_PUBLIC, f"{command_id} is not a public command")
        if caller.instance.part(_Calling).mistakes.is_open(self._clock.monotonic()):
            raise HookError(CommandCode.CALLER_THROTTLED, "too many calls had invalid arguments")
        if not self._within_rate(caller, owner):
            rate = f"more than {CALLS_PER_SECOND} calls to {owner} in a second"
            raise HookError(CommandCode.RATE_LIMITED, rate)

    def _within_rate(self, caller: Invocation, callee: str) -> bool:
        return caller.instance.part(_Calling).rates[callee].allows(1, self._clock.monotonic())

    async def _call_application(self, caller: Invocation, call: ExecuteCommand) -> Raw:
        function, args = self._application[call.id], commands.decoded("arguments", call.args)
        CALLER.set(caller)
        try:
            result = await caller.instance.part(application_threads).call(function, args)
        except Exception as error:
            if isinstance(error, HookError) and error.code in {*OF_THE_CHAIN, HostCode.EXHAUSTED}:
                raise
            _logger.exception("%s failed for %s", call.id, caller.plugin.id)
            raise HookError(CommandCode.HANDLER_THREW, "the command failed") from None
        try:
            commands.decoded("result", payload := commands.encoded("result", result))
        except HookError as error:
            kind = type(result).__name__
            _logger.error("%s returned a value of type %s, and %s", call.id, kind, error.message)
            raise
        return payload


def _is_full(command_id: str) -> bool:
    return command_id.count(".") >= 2


def _as_told(error: HookError) -> HookError:
    """A guest learns all about its own mistakes, but little of another's or of the host's.

    Plugins look for the code in the message too.
    """
    code = error.code
    ours = error.fault is Fault.CALLER or code == CommandCode.HANDLER_THREW
    if ours and not error.details.get("activating"):
        return HookError(code, f"{code}: {error.message}")
    if code in _CALLEE_GONE:
        code = CommandCode.NOT_AVAILABLE
    elif code == HookCode.TIMEOUT and error.details.get("activating"):
        code = CommandCode.ACTIVATION_TIMEOUT
    elif error.fault is not Fault.HOST and code not in _BAD_RESULT:
        code = CommandCode.HANDLER_THREW
    return HookError(code, code)

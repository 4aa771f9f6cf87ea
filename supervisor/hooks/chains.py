"""The one loop that runs a hook: each plugin in turn sees what the earlier ones left."""

import asyncio
from collections import deque
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from hookrun.protocol.codes import HookCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB
from hookrun.protocol.messages import RunHook
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.hooks.breaker import HookBreakers
from hookrun.supervisor.hooks.spec import Chain
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import CALLER
from hookrun.supervisor.runtime.recorder import Trace
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.runtime.runtime import Runtime
from hookrun.supervisor.settings.runtime import WorkerSettings
from hookrun.supervisor.tools.threads import in_thread

# Checking an answer of this size takes a millisecond at most.
_INLINE_BYTES = 4 * KIB

_encode = msgspec.json.Encoder().encode


class Chains:
    def __init__(self, runtime: Runtime, settings: WorkerSettings, clock: Clock) -> None:
        self._runtime = runtime
        self._breakers = partial(HookBreakers, settings, clock)

    async def run(
        self, registry: Registry, chain: Chain[Any], candidates: list[Instance]
    ) -> list[Notice]:
        """Returns a warning for each failure that the chain outlived."""
        warnings: list[Notice] = []
        waiting, turn = deque(candidates), partial(self._turn_of, registry, chain)
        begun = chain.spec.side_by_side and len(waiting) > 1
        tasks = {each: asyncio.create_task(turn(each)) for each in waiting} if begun else {}
        try:
            while waiting and not chain.done:
                instance = waiting.popleft()
                if warning := await (tasks[instance] if begun else turn(instance)):
                    warnings.append(warning)
        finally:
            for instance in waiting:
                chain.never_asked(instance)
            if tasks:
                for task in tasks.values():
                    task.cancel()
                await asyncio.gather(*tasks.values(), return_exceptions=True)
        return warnings

    async def _turn_of(
        self, registry: Registry, chain: Chain[Any], instance: Instance
    ) -> Notice | None:
        """Raises a failure that ends the chain."""
        await chain.ready()
        error, timeout = await self._take_turn(chain, instance), chain.spec.timeout
        # It never ran. Whatever the policy change leaves takes its turn.
        while error and error.code == RuntimeCode.ADMISSION_CLOSED:
            try:
                async with asyncio.timeout(None if isinstance(timeout, str) else timeout):
                    successor = await registry.settled(instance.id)
            except TimeoutError:
                break
            if not successor or successor not in chain.candidates(registry.snapshot):
                return None
            instance, error = successor, await self._take_turn(chain, successor)
        if error is None:
            return None
        if error.code == HookCode.REJECTED:
            raise error
        instance.log.failure(chain.spec.name, error, chain.subject)
        if _ends_chain(chain, instance, error):
            raise error
        return Notice(code=error.code, message=error.message, plugin_id=instance.id)

    async def _take_turn(self, chain: Chain[Any], instance: Instance) -> HookError | None:
        spec, breakers, failure = chain.spec, instance.part(self._breakers), None
        trace = self._runtime.trace(instance, spec.name, chain.subject, CALLER.get())
        try:
            with trace:
                breakers.check(spec.name)
                await self._ask(chain, trace, breakers)
            breakers.succeeded(spec.name)
        except HookError as error:
            threw = error.code == RuntimeCode.FAULT and not error.details.get("activating")
            if threw and spec.throws_verdicts(instance.plugin):
                error.make_verdict()
            failure, error.task_id = error.about(instance.id), chain.subject
            breakers.failed(spec.name, error)
        finally:
            chain.turn_ended(trace, failure)
        return failure

    async def _ask(self, chain: Chain[Any], trace: Trace, breakers: HookBreakers) -> None:
        spec = chain.spec
        try:
            value, metadata = chain.input(trace)
            message = RunHook(
                trace.id, spec.name, Raw(_encode(value)), metadata, max_bytes=spec.max_bytes
            )
        except ValueError as error:
            problem = f"{spec.name} cannot be given its input: {error}"
            raise HookError(HookCode.INPUT_INVALID, problem) from None
        output = await self._runtime.run(
            trace,
            message,
            timeout=spec.timeout,
            scope=chain.scope,
            on_overrun=partial(breakers.failed, spec.name),
        )
        try:
            large = len(output) > _INLINE_BYTES and spec.answer is not Raw
            answer = await in_thread(spec.decode, output) if large else spec.decode(output)
            await chain.accept(trace, answer)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            problem, details = chain.invalid(error)
            raise HookError(HookCode.OUTPUT_INVALID, problem, details=details) from None


def _ends_chain(chain: Chain[Any], instance: Instance, error: HookError) -> bool:
    if error.code == HookCode.CIRCUIT_OPEN:
        stops = (instance.settings.on_failure or instance.plugin.on_failure) == "stop"
        return stops or chain.spec.never_skips
    return error.code == RuntimeCode.SHUTTING_DOWN or chain.spec.stops_chain(instance.plugin)

"""The one loop that runs a hook: each plugin in turn sees what the earlier ones left."""

import asyncio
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
        begun = None
        if chain.spec.side_by_side and len(candidates) > 1:
            begun = [asyncio.create_task(self._ask(chain, each)) for each in candidates]
        asked = 0
        try:
            for instance in candidates:
                if asked and not begun:
                    await chain.ready()
                asked += 1
                error = await (begun[asked - 1] if begun else self._ask(chain, instance))
                if error and (warning := await self._after(error, registry, chain, instance)):
                    warnings.append(warning)
                if chain.done:
                    break
        finally:
            for instance in candidates[asked:]:
                chain.never_asked(instance)
            if begun:
                for task in begun:
                    task.cancel()
                await asyncio.gather(*begun, return_exceptions=True)
        return warnings

    async def _ask(self, chain: Chain[Any], instance: Instance) -> HookError | None:
        """One plugin's turn."""
        spec, breakers, failure = chain.spec, instance.part(self._breakers), None
        name, trace = (
            spec.name,
            self._runtime.trace(instance, spec.name, chain.subject, CALLER.get()),
        )
        try:
            with trace:
                if name in breakers.failing:
                    breakers.check(name)
                output = await self._runtime.run(
                    trace,
                    _message(chain, trace),
                    timeout=spec.timeout,
                    scope=chain.scope,
                    on_overrun=breakers.failed,
                )
                try:
                    if spec.answer is not Raw:
                        large = len(output) > _INLINE_BYTES
                        output = (
                            await in_thread(spec.decode, output) if large else spec.decode(output)
                        )
                    await chain.accept(trace, output)
                except (ValueError, RecursionError) as error:
                    problem, details = chain.invalid(error)
                    raise HookError(HookCode.OUTPUT_INVALID, problem, details=details) from None
            breakers.failing.pop(name, None)
        except HookError as error:
            threw = error.code == RuntimeCode.FAULT and not error.details.get("activating")
            if threw and spec.throws_verdicts(instance.plugin):
                error.make_verdict()
            failure, error.task_id = error.about(instance.id), chain.subject
            breakers.failed(name, error)
        finally:
            chain.turn_ended(trace, failure)
        return failure

    async def _after(
        self, error: HookError, registry: Registry, chain: Chain[Any], instance: Instance
    ) -> Notice | None:
        """What comes of a turn that failed. Raises if it ends the chain."""
        timeout = chain.spec.timeout
        # It never ran. Whatever the policy change leaves takes its turn.
        while error.code == RuntimeCode.ADMISSION_CLOSED:
            try:
                async with asyncio.timeout(None if isinstance(timeout, str) else timeout):
                    successor = await registry.settled(instance.id)
            except TimeoutError:
                break
            if not successor or successor not in chain.candidates(registry.snapshot):
                return None
            if (again := await self._ask(chain, successor)) is None:
                return None
            instance, error = successor, again
        if error.code == HookCode.REJECTED:
            raise error
        instance.log.failure(chain.spec.name, error, chain.subject)
        if _ends_chain(chain, instance, error):
            raise error
        return Notice(code=error.code, message=error.message, plugin_id=instance.id)


def _message(chain: Chain[Any], trace: Trace) -> RunHook:
    spec = chain.spec
    try:
        value, metadata = chain.input(trace)
        return RunHook(trace.id, spec.name, Raw(_encode(value)), metadata, max_bytes=spec.max_bytes)
    except ValueError as error:
        problem = f"{spec.name} cannot be given its input: {error}"
        raise HookError(HookCode.INPUT_INVALID, problem) from None


def _ends_chain(chain: Chain[Any], instance: Instance, error: HookError) -> bool:
    if error.code == HookCode.CIRCUIT_OPEN:
        stops = (instance.settings.on_failure or instance.plugin.on_failure) == "stop"
        return stops or chain.spec.never_skips
    return error.code == RuntimeCode.SHUTTING_DOWN or chain.spec.stops_chain(instance.plugin)

"""`releases.parse`: a process for each plugin that asks, killed if a name holds it up."""

import asyncio
from functools import partial
from typing import Any, Final

import msgspec

from hookrun.protocol.calls.releases import (
    NAME_CHARACTERS,
    NAME_SECONDS,
    SLOW_NAMES_PER_CALL,
    ParseNames,
)
from hookrun.protocol.codes import CapabilityCode, ReleaseCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.text import well_formed_json
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.tools.waking import WakeLoop
from hookrun.supervisor.workers.program import Program, require_library

# Starting costs as much as fifty names, so it stays for the next download of a batch.
_IDLE_SECONDS: Final = 30


def name_capabilities(clock: Clock) -> list[Capability[Any]]:
    reader = partial(_Reader, clock)

    async def parse(invocation: Invocation, args: ParseNames, _: bytes | None) -> Attached:
        found = await invocation.instance.part(reader).parse(invocation, args)
        return Attached(None, msgspec.json.encode(well_formed_json(found)), "json")

    return [Capability("releases.parse", ParseNames, parse, permission="releases.parse")]


class _Reader:
    """A part of an instance."""

    def __init__(self, clock: Clock, instance: Instance) -> None:
        self._clock = clock
        self._turn = asyncio.Lock()
        self._program: Program | None = None
        self._last_used = 0.0
        self._resting = WakeLoop("stopping guessit", clock, self._stop_if_idle)
        instance.held.push_async_callback(self._stop)
        instance.held.push_async_callback(self._resting.close)

    async def parse(self, invocation: Invocation, args: ParseNames) -> list[Any]:
        found, slow = [], 0
        async with self._turn:
            progressed = invocation.long_operation()
            try:
                for name in args.names:
                    try:
                        found.append(await self._ask(name, args.type))
                    except EOFError:
                        await self._stop()
                        found.append(None)
                        if (slow := slow + 1) > SLOW_NAMES_PER_CALL:
                            problem = f"{slow} names took over {NAME_SECONDS} s each to read"
                            raise HookError(ReleaseCode.NAMES_TOO_SLOW, problem) from None
                    progressed()
            except asyncio.CancelledError:
                await self._stop()  # Its next answer would be to this question.
                raise
            finally:
                self._last_used = self._clock.monotonic()
                self._resting.wake_within(_IDLE_SECONDS)
        return found

    async def _ask(self, name: str, kind: str | None) -> Any:
        if len(name) > NAME_CHARACTERS:
            return None
        if self._program and self._program.has_ended:
            await self._stop()
        if kept := self._program:
            try:
                return await self._ask_of(kept, name, kind)
            except EOFError:
                if kept.timed_out:
                    raise
                await self._stop()  # It may have died at rest, unnoticed so far.
        return await self._ask_of(await self._start(), name, kind)

    async def _ask_of(self, program: Program, name: str, kind: str | None) -> Any:
        with program.limited(self._clock, NAME_SECONDS):
            await program.send([name, kind])
            return await program.receive()

    async def _start(self) -> Program:
        require_library("guessit", "`releases.parse`")
        program = self._program = Program("names")
        try:
            await program.receive()
        except EOFError:
            self._program = None
            problem = f"guessit could not be started: {await program.close()}"
            raise HookError(CapabilityCode.UNAVAILABLE, problem) from None
        return program

    async def _stop_if_idle(self) -> float | None:
        if (left := self._last_used + _IDLE_SECONDS - self._clock.monotonic()) > 0:
            return left
        if not self._turn.locked():
            await self._stop()
        return None

    async def _stop(self) -> None:
        program, self._program = self._program, None
        if program:
            await program.close()

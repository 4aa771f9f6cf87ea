"""Runs the JavaScript regular expressions of plugins' schemas, in confined workers."""

import asyncio
import hashlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from hookrun.journal.writer.cells import Cell
from hookrun.protocol.codes import CommandCode, HookCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import HostMatcher
from hookrun.protocol.manifest.model import Engines, Manifest
from hookrun.protocol.messages import RunCommand
from hookrun.supervisor.registry import InstalledPlugin, Reach
from hookrun.supervisor.runtime.invocation import Invocation, Standing
from hookrun.supervisor.runtime.lane import Lane
from hookrun.supervisor.runtime.services import Services
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.settings.runtime import Timeouts

_WORKERS = 4
_TIMEOUTS = Timeouts(command=1, abort_grace=0.1)


class Patterns:
    """A lane for each plugin, so that one's runaway pattern holds up no other's."""

    def __init__(self, services: Services) -> None:
        self._services = replace(services, logs=None)
        self._slots = Slots(_WORKERS, services.clock)
        self._lanes: dict[str | None, Lane] = {}

    async def test(self, payer: str | None, texts: dict[str, list[str]]) -> list[list[bool]]:
        """For each pattern, whether it is found in each of its texts."""
        if payer not in self._lanes:
            self._lanes[payer] = Lane(_standing(), self._services, self._slots)
        args = msgspec.Raw(msgspec.json.encode([*texts.items()]))
        entry = RunCommand(self._services.next_id(), "hookrun.patterns.test", args)
        invocation = Invocation(entry.invocation_id, _standing(), "command", entry)
        self._lanes[payer].submit(invocation)
        try:
            outcome = await invocation.outcome
        except asyncio.CancelledError:
            invocation.abandon()
            raise
        if isinstance(outcome, HookError):
            raise _explained(outcome, payer)
        return msgspec.json.decode(outcome, type=list[list[bool]])

    async def close(self) -> None:
        for lane in self._lanes.values():
            lane.evacuate(RuntimeCode.SHUTTING_DOWN, RuntimeCode.SHUTTING_DOWN, "shutting down")
        for lane in self._lanes.values():
            lane.dismiss(farewell=False)
            if lane.vm:
                lane.vm.kill()
        await asyncio.gather(*(lane.gone() for lane in self._lanes.values()))


def _explained(error: HookError, payer: str | None) -> HookError:
    if error.code == HookCode.TIMEOUT:
        problem = f"took over {_TIMEOUTS.command:g} s on this value; simplify it"
    elif error.code == RuntimeCode.FAULT:
        problem = f"is not a regular expression: {error.message.partition(': ')[2]}"
    else:
        problem = f"could not be checked: {error.message}"
        return HookError(error.code, f"a `pattern` {problem}", plugin_id=payer, retryable=True)
    return HookError(CommandCode.SCHEMA_COMPILE_FAILED, f"a `pattern` {problem}", plugin_id=payer)


@cache
def _standing() -> Standing:
    bundle = Path(__file__).with_name("guest") / "patterns.js"
    manifest = Manifest(
        id="hookrun.patterns",
        name="Patterns",
        version="1.0.0",
        description="",
        categories=(),
        engines=Engines(motrix="*"),
        main=bundle.name,
        activation_events=(),
    )
    digest = hashlib.sha256(bundle.read_bytes()).hexdigest()
    plugin = InstalledPlugin(manifest=manifest, digest=digest, directory=bundle.parent)
    return Standing(plugin, Reach(HostMatcher(()), None), Cell("patterns").claim(), _TIMEOUTS)

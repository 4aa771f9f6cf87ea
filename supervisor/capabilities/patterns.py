"""Runs the JavaScript regular expressions of plugins' schemas, in confined workers."""

import asyncio
import hashlib
from functools import cache
from pathlib import Path

import msgspec

from hookrun.protocol.codes import CommandCode, HookCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import bare_manifest
from hookrun.protocol.messages import RunCommand
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.runtime.lane import Lane, close_lanes
from hookrun.supervisor.runtime.slots import Slots
from hookrun.supervisor.runtime.vm import Services
from hookrun.supervisor.settings.runtime import PluginSettings, Timeouts

_WORKERS = 4
_TIMEOUTS = Timeouts(command=1, abort_grace=0.1)


class Patterns:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._slots = Slots(_WORKERS, services.clock)
        self._room = asyncio.Semaphore(_WORKERS)
        self._lanes: list[Lane] = []

    async def test(self, texts: dict[str, list[str]]) -> list[list[bool]]:
        """For each pattern, whether it is found in each of its texts."""
        args = msgspec.Raw(msgspec.json.encode([*texts.items()]))
        entry = RunCommand(self._services.next_id(), "hookrun.patterns.test", args)
        async with self._room:
            lane = self._free_lane()
            lane.submit(invocation := Invocation(lane.instance, "command", entry))
            try:
                return msgspec.json.decode(await invocation.result(), type=list[list[bool]])
            except HookError as error:
                raise _explained(error) from None

    async def close(self) -> None:
        await close_lanes(self._lanes)

    def _free_lane(self) -> Lane:
        if len(self._lanes) < _WORKERS and all(map(_load, self._lanes)):
            instance = Instance(_plugin(), PluginSettings(timeouts=_TIMEOUTS))
            self._lanes.append(Lane(instance, self._services, self._slots))
        return min(self._lanes, key=_load)


def _load(lane: Lane) -> int:
    return len(lane.queue) + len(lane.running)


def _explained(error: HookError) -> HookError:
    if error.code == HookCode.TIMEOUT:
        problem = f"took over {_TIMEOUTS.command:g} s on this value; simplify it"
    elif error.code == RuntimeCode.FAULT:
        problem = f"is not a regular expression: {error.message.partition(': ')[2]}"
    else:
        problem = f"could not be checked: {error.message}"
        return HookError(error.code, f"a `pattern` {problem}")
    return HookError(CommandCode.SCHEMA_COMPILE_FAILED, f"a `pattern` {problem}")


@cache
def _plugin() -> InstalledPlugin:
    bundle = Path(__file__).with_name("guest") / "patterns.js"
    manifest = bare_manifest("hookrun.patterns", bundle.name)
    digest = hashlib.sha256(bundle.read_bytes()).hexdigest()
    return InstalledPlugin(manifest=manifest, digest=digest, files=bundle.parent)

"""One sandbox's worker, and the next when that one has been killed. It lives on the hub's loop."""

from __future__ import annotations

import asyncio
import socket
import threading
import time
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec import Raw

from hookrun.protocol.codes import Fault, HookCode, HostCode, RuntimeCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.manifest.model import bare_manifest
from hookrun.protocol.messages import (
    Exit,
    Load,
    Locale,
    RunCode,
    SandboxEntry,
    WorkerMessage,
)
from hookrun.supervisor.runtime import activation
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.runtime.vm import Vm
from hookrun.supervisor.sandbox import failures
from hookrun.supervisor.sandbox.capabilities import Ask, Scope
from hookrun.supervisor.sandbox.hub import Hub
from hookrun.supervisor.sandbox.options import Setup
from hookrun.supervisor.sandbox.output import Output
from hookrun.supervisor.sandbox.shortcut import Begun, Shortcut
from hookrun.supervisor.settings.runtime import PluginSettings, Timeouts
from hookrun.supervisor.tools.threads import in_thread

if TYPE_CHECKING:
    from hookrun.supervisor.sandbox.network import Network

# No guest code runs in a sandbox's `Load`, so only a stalled machine makes that slow. The one
# long operation is the host's first reading of locale data.
_SETTINGS: Final = PluginSettings(
    timeouts=Timeouts(activation=30, abort_grace=0, long_operation=10)
)
CLOSED: Final = "The sandbox has been closed"


class SandboxRequest(NamedTuple):
    # None only starts the worker.
    entry: SandboxEntry | None
    timeout: float
    max_calls: int


class _Invocation(Invocation):
    seconds = 0.0

    @property
    def budget(self) -> float:
        return self.seconds


class _Vm(Vm):
    # Of the entry that is open, or was last.
    left: Exit | None = None

    def on_message(self, message: WorkerMessage) -> None:
        if isinstance(message, Exit) and self.invocation:
            self.left = message
        super().on_message(message)

    def lend(self) -> socket.socket | None:
        return self._worker.lend()

    def take_back(self, written: int) -> None:
        self._worker.take_back(written)


class Session:
    def __init__(self, hub: Hub, setup: Setup, output: Output, *, blocking: bool) -> None:
        self.hub = hub
        self.setup = setup
        self.output = output
        # Set while the worker is idle and the loop does not read from it. Any thread may look.
        self.shortcut: Shortcut | None = None
        # Held by a blocking caller for the whole of its call.
        self.calling = threading.Lock()
        self._blocking = blocking
        self._turn = asyncio.Lock()
        self._vm: _Vm | None = None
        self._network: Network | None = None
        self._closed = False

    async def run(
        self, request: SandboxRequest, ask: Ask, begun: Begun | None = None
    ) -> Raw | None:
        """Cancelling this kills the worker, unless the request was still waiting for its turn."""
        async with self._turn:
            try:
                with shortages():
                    return await self._run(request, ask, begun)
            except asyncio.CancelledError:
                await self.reset()
                raise
            except HookError as error:
                if error.details.get("killed"):
                    await self.reset()
                if self._closed:
                    raise HookError(HostCode.MISUSE, CLOSED) from None
                raise
            finally:
                self._lend()

    async def reset(self) -> None:
        """Kill the worker, and end the call that it is running."""
        vm, self._vm, self.shortcut = self._vm, None, None
        if vm:
            await vm.destroy()

    async def close(self) -> None:
        self._closed = True
        await self.reset()
        async with self._turn:
            await self.reset()
            if self._network:
                await self._network.close()
            self.hub.held.discard(self)

    async def _run(self, request: SandboxRequest, ask: Ask, begun: Begun | None) -> Raw | None:
        if self._closed:
            raise HookError(HostCode.MISUSE, CLOSED)
        (entry, timeout, max_calls), vm = request, self._vm
        if begun and not begun.written:  # The worker had died at rest, so nothing is lost.
            vm, begun = None, None
        if begun and begun.shortcut is not self.shortcut:
            raise failures.killed(HookCode.ABORTED, "The sandbox was reset during this call")
        if vm and self.shortcut:
            self.shortcut = None
            vm.take_back(begun.written if begun else 0)
        if vm is None or (vm.fault and not begun):
            vm = await self._start(Scope(ask, max_calls, None))
        if entry is None:
            return None
        spent = time.monotonic() - begun.at if begun else 0
        return await self._enter(vm, entry, Scope(ask, max_calls, self._network), timeout, spent)

    async def _start(self, scope: Scope) -> _Vm:
        await self.reset()
        setup, services = self.setup, self.hub.services
        self.hub.held.add(self)
        vm = self._vm = _Vm(services, _instance(setup, self.output), lambda: None)
        try:
            await self._boot(vm)
            scope.network = self._network
            # Even if it is empty: a worker's first script takes longest, and this one is free.
            source = RunCode(services.next_id(), setup.source, is_source=True)
            await self._enter(vm, source, scope, setup.load_timeout, 0)
        except BaseException:
            self._vm = None
            await vm.destroy()
            raise
        return vm

    async def _boot(self, vm: _Vm) -> None:
        setup, services = self.setup, self.hub.services
        if setup.require_confinement and (found := await services.workers.confinement()).missing:
            advice = "To run with the layers that remain, leave out `require_confinement`"
            raise HookError(RuntimeCode.UNCONFINED, ". ".join([*found.missing, advice]))
        try:
            await vm.spawn()
            load = Load(
                services.next_id(),
                source="",
                filename="<anonymous>",
                app=services.app,
                locale=Locale(language=services.language, dir="ltr", messages={}),
                available=["api", "http"],
                hooks=[],
                heap_mb=setup.memory_mb,
                is_sandbox=True,
            )
            await activation.run_alone(vm, "load", load)
        except HookError as error:
            raise failures.not_started(error) from None
        if setup.hosts:
            self._network = self._network or await in_thread(_network, setup, self.hub)
            await self._network.open()

    async def _enter(
        self, vm: _Vm, entry: SandboxEntry, scope: Scope, timeout: float, spent: float
    ) -> Raw:
        invocation = _Invocation(vm.instance, "command", entry, scope=scope)
        invocation.seconds = timeout - spent
        vm.left = None
        vm.enter(invocation)
        if not isinstance(outcome := await invocation.outcome, HookError):
            return outcome
        failure = None if invocation.aborted or vm.left is None else vm.left.failure
        if failure is None:
            if vm is not self._vm:
                raise failures.killed(HookCode.ABORTED, "The sandbox was reset during this call")
            loading = isinstance(entry, RunCode) and entry.is_source
            raise failures.ended_by(outcome, timeout, loading=loading)
        if failure.cause == "out_of_memory":
            raise failures.out_of_memory(self.setup.memory_mb)
        if outcome.fault is Fault.HOST:  # It threw because we had failed it.
            raise HookError(outcome.code, outcome.message)
        raise failures.guest_error(entry, failure)

    def _lend(self) -> None:
        vm = self._vm
        if self._blocking and vm and not vm.fault and (connection := vm.lend()):
            try:
                self.shortcut = Shortcut(connection)
                self.hub.note(self.shortcut.connection)
            except OSError:  # With no descriptor to spare, the next call goes by way of the loop.
                vm.take_back(0)


def _instance(setup: Setup, output: Output) -> Instance:
    manifest = bare_manifest("sandbox", "", setup.memory_mb)
    return Instance(InstalledPlugin(manifest=manifest, digest="", files={}), _SETTINGS, output)


def _network(setup: Setup, hub: Hub) -> Network:
    from hookrun.supervisor.sandbox.network import Network

    return Network(setup, hub.services.lost_time)

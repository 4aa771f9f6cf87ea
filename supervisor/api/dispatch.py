"""Runs declared operations against a live host, whoever asked for them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from functools import lru_cache
from typing import Any, TypeVar, TypeVarTuple, cast

from hookrun.journal.writer.failures import storage_errors
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.runs import Offer, RunOutcome, RunRequest
from hookrun.supervisor.api.assembly import Core, Downloads
from hookrun.supervisor.api.operations.declare import (
    Arguments,
    Channel,
    Declared,
    Report,
    split_tenant,
)
from hookrun.supervisor.api.view import View
from hookrun.supervisor.capabilities.functions import Ask
from hookrun.supervisor.hooks.application import run_hook
from hookrun.supervisor.runtime.invocation import CALLER
from hookrun.supervisor.tools.threads import Threads

T = TypeVar("T")
Args = TypeVarTuple("Args")

_REPORTS_AT_ONCE = 8
_MENDING = {"plugins.recover", "plugins.abandon", "plugins.uninstall", "journal.recover"}


class Dispatcher:
    def __init__(self, core: Core, downloads: Downloads) -> None:
        self.core = core
        self.downloads = downloads
        self.loop = asyncio.get_running_loop()
        # While it is set no plugin is loaded, so a task that ended would lose its deliveries.
        self.gate_shut: HookError | None = None
        self._view = View(core.home, lambda: core.store.db, self)
        self._namespace: Callable[[Any, str | None], object] = lru_cache(maxsize=256)(
            lambda kind, tenant: kind(None, self._view, tenant)
        )
        # A report may wait for the loop, whose own blocking work must not wait for reports.
        self._reports = Threads(_REPORTS_AT_ONCE)
        self._running = 0
        self._warm = False
        self._drained: asyncio.Event | None = None

    def call(
        self, declared: Declared, arguments: Arguments, offer: Offer | None = None
    ) -> Coroutine[Any, Any, Any]:
        """`offer` is what the caller's application has declared, if that is not ours."""
        return self._admit(self._perform, declared, arguments, offer)

    def run(self, request: RunRequest, ask: Ask) -> Coroutine[Any, Any, RunOutcome]:
        return self._admit(self._run_hook, request, ask)

    async def warm_up(self) -> None:
        """Starting the fork server would take up the whole timeout of the first run."""
        with suppress(HookError):
            await self.core.services.workers.confinement()
        self._warm = True

    async def _perform(self, declared: Declared, arguments: Arguments, offer: Offer | None) -> Any:
        tenant, arguments = split_tenant(arguments)
        namespace = self._namespace(declared.namespace, tenant)
        if offer:
            view = View(self.core.home, lambda: self.core.store.db, self, offer)
            namespace = declared.namespace(cast(Channel, None), view, tenant)
        if isinstance(declared, Report):
            return await self._reports.run(declared.body, namespace, **arguments)
        if self.gate_shut and declared.name not in _MENDING:
            raise self.gate_shut
        if not (registries := self.core.registries).current:
            await registries.peers.confirm()
        return await declared.body(namespace, **arguments)

    async def _run_hook(self, request: RunRequest, ask: Ask) -> RunOutcome:
        if self.gate_shut:
            raise self.gate_shut
        if not self._warm:
            await self.warm_up()
        registries = self.core.registries
        registry = registries.at_hand(request.tenant) or await registries.whole(request.tenant)
        return await run_hook(self.core.chains, registry, request, ask)

    async def _admit(self, work: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        self.core.functions.join_chain()
        if self._drained:
            self._refuse_new_work()
        self._running += 1
        try:
            return await work(*args)
        except Exception:
            # Entered only now, so that a call that works pays nothing.
            with shortages(), storage_errors():
                raise
        finally:
            self._running -= 1
            if self._drained and not self._running:
                self._drained.set()

    async def iterate(self, declared: Declared, arguments: Arguments) -> AsyncIterator[Any]:
        if self._drained:
            self._refuse_new_work()
        tenant, arguments = split_tenant(arguments)
        with shortages(), storage_errors():
            async with aclosing(
                declared.body(self._namespace(declared.namespace, tenant), **arguments)
            ) as items:
                async for item in items:
                    yield item

    async def close(self, budget: float) -> None:
        """Admit nothing more, and give what was accepted `budget` seconds to finish."""
        self._drained = asyncio.Event()
        if self._running:
            try:
                await asyncio.wait_for(self._drained.wait(), budget)
            except TimeoutError:
                return

    def _refuse_new_work(self) -> None:
        # A call from an application's command is part of work that was already accepted.
        caller = CALLER.get()
        if caller is None or caller.ended:
            raise HookError(HostCode.NOT_RUNNING, "the supervisor is closing")

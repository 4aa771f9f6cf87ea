"""A small application, and each form of the API behind one async face."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from hookrun.supervisor import (
    App,
    BlockingSupervisor,
    HookError,
    Script,
    Supervisor,
    connect,
    connect_blocking,
)

FORMS = ["async", "blocking", "client", "blocking client"]
PRELUDE = (
    'import { api, config, http, log, on, reject, storage } from "hookrun";'
    "const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));"
)


@dataclass
class Cart:
    total: int
    discount: int = 0
    notes: list[str] = field(default_factory=list)


def script(name, source, **fields):
    return Script(f"acme.{name}", PRELUDE + source, **fields)


async def install(tenant, name, source, **fields):
    return await tenant.plugins.install(script(name, source, **fields), approve=True)


async def refusal(call):
    """`call` is a function, since some arguments are refused before there is anything to await."""
    try:
        result = await call()
    except HookError as error:
        return error
    raise AssertionError(f"it gave {result!r}")


class OnAThread:
    """A blocking form, each of whose calls is awaited."""

    def __init__(self, blocking):
        self.blocking = blocking

    def tenant(self, name):
        return OnAThread(self.blocking.tenant(name))

    def __getattr__(self, name):
        member = getattr(self.blocking, name)
        if not callable(member):
            return OnAThread(member)
        return lambda *args, **keywords: asyncio.to_thread(member, *args, **keywords)


@asynccontextmanager
async def open_shop(home, app, form="async", **options):
    if form == "blocking":
        host = BlockingSupervisor(home, app=app, **options)
        await asyncio.to_thread(host.start)
        try:
            yield OnAThread(host)
        finally:
            await asyncio.to_thread(host.close)
        return
    async with Supervisor(home, app=app, listen=form != "async", **options) as host:
        clients = {"client": connect(home), "blocking client": OnAThread(connect_blocking(home))}
        yield clients.get(form, host)


class Gate:
    """`api.gate(value)` notes the value, and waits until the test opens the gate."""

    def __init__(self, app: App):
        self.seen = []
        self._open = asyncio.Event()
        self._arrived = asyncio.Condition()

        @app.function("gate")
        async def gate(value=None):
            async with self._arrived:
                self.seen.append(value)
                self._arrived.notify_all()
            await self._open.wait()

    async def holds(self, count):
        async with asyncio.timeout(20), self._arrived:
            await self._arrived.wait_for(lambda: len(self.seen) >= count)

    def open(self):
        self._open.set()

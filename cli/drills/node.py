"""One node of the cluster drill: a supervisor in a process of its own, which does as it is told."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Concatenate, Final, Literal, ParamSpec, TypeVar

from hookrun.cli.drills.case import TrialSite
from hookrun.cli.drills.child import fork
from hookrun.cli.drills.plugins import guest_source
from hookrun.cli.drills.promises import PATIENCE, BrokenPromise, as_broken
from hookrun.journal.drivers.interface import Interrupted
from hookrun.journal.effects.seam import Effects
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.supervisor import Supervisor
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.functions import Call
from hookrun.supervisor.app.script import Script
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.home import KEY_FILE_VARIABLE

P = ParamSpec("P")
T = TypeVar("T")
Fault = Literal["freeze", "cut before", "cut after"]

PLUGIN: Final = "drill.member"
# In the trial's folder.
KEY_FILE: Final = "secret.key"

app: Final = App("drill")
happened: Final = app.event("drill.happened", str)
count: Final = app.hook("drill.count", int, on_failure="stop", timeout=30)

# Of the writes that a case makes, only an event's inserts its tenant.
_STORES_AN_EVENT: Final = """SELECT EXISTS (
    SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
    AND relation = to_regclass('tenants'))"""


class _Commits(Effects):
    """`fault` strikes the COMMIT of the next event. `found` says what became of one cut off."""

    def __init__(self) -> None:
        super().__init__()
        self.fault: Fault | None = None
        self.found: str | None = None

    def commit(self, connection: Any) -> None:
        if not (self.fault and connection.execute(_STORES_AN_EVENT)):
            super().commit(connection)
            return
        fault, self.fault = self.fault, None
        if fault == "freeze":
            # To this thread, which would otherwise commit before the process had stopped.
            signal.raise_signal(signal.SIGSTOP)
            super().commit(connection)
            return
        with socket.socket(fileno=os.dup(connection.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR if fault == "cut before" else socket.SHUT_RD)
        try:
            super().commit(connection)
        except Interrupted:
            self.found = "rolled back"
            raise
        self.found = "committed"


class Member:
    """What a node's own process has. Each step that the drill sends is a function of one."""

    def __init__(self, name: str, site: TrialSite, url: str, settings: dict[str, Any]) -> None:
        self.name = name
        self.site = site
        self.commits = _Commits()
        self.host = Supervisor(
            site.folder / name, database=url, settings=settings, app=app, effects=self.commits
        )
        # The tenants whose deliveries stay in the plugin's hands, and then fail or succeed.
        self._held: dict[str | None, asyncio.Future[bool]] = {}

        @app.function("note")
        async def note(call: Call, id: str, payload: str) -> None:
            if held := self._held.get(call.tenant):
                site.note("held", payload)
                if not await asyncio.shield(held):
                    raise TimeoutError
            site.note("heard", [name, id, payload])

    async def install(self, tenant: str, plugin_id: str = PLUGIN) -> None:
        script = Script(plugin_id, guest_source("member.js"), permissions=["storage"])
        await self.host.tenant(tenant).plugins.install(script, approve=True)

    async def emit(self, /, tenant: str, payload: str, **options: Any) -> int:
        """Returns how many deliveries it has."""
        emitted = await self.host.tenant(tenant).emit(happened, payload, **options)
        self.site.note("acknowledged", payload)
        return len(emitted.deliveries)

    async def count(self, tenant: str) -> int:
        return (await self.host.tenant(tenant).run(count, 0)).value

    async def drain(self) -> None:
        await self.host.deliveries.drain()

    async def close(self) -> None:
        await self.host.close()

    async def hold(self, tenant: str) -> None:
        self._held[tenant] = asyncio.get_running_loop().create_future()

    async def let_go(self, *, succeeding: bool) -> None:
        while self._held:
            self._held.popitem()[1].set_result(succeeding)


class Node:
    """The drill's handle on one. Make it only while no other thread runs."""

    def __init__(
        self, name: str, site: TrialSite, url: str, settings: dict[str, Any], skew: float
    ) -> None:
        self.name = name
        self._line, theirs = multiprocessing.Pipe()

        def live() -> None:
            _prepare_process(site, skew)
            asyncio.run(_serve(Member(name, site, url, settings), theirs))

        with theirs:
            self._process = fork(live)

    def begin(
        self, step: Callable[Concatenate[Member, P], Awaitable[T]], *args: P.args, **named: P.kwargs
    ) -> Callable[[], T]:
        """Returns the function that waits for the step's result."""
        # If it has ended, `answer` says so.
        with suppress(ConnectionError):
            self._line.send((step, args, named))
        return self.answer

    def do(
        self, step: Callable[Concatenate[Member, P], Awaitable[T]], *args: P.args, **named: P.kwargs
    ) -> T:
        return self.begin(step, *args, **named)()

    def answer(self) -> Any:
        """The first says that it has started."""
        if not self._line.poll(PATIENCE):
            raise BrokenPromise(f"{self.name} gave no answer in {PATIENCE} s")
        try:
            answer = self._line.recv()
        except (EOFError, ConnectionError):
            raise BrokenPromise(f"the process of {self.name} has ended") from None
        if isinstance(answer, BrokenPromise):
            raise BrokenPromise(f"on {self.name}: {answer}")
        return answer

    def is_frozen(self) -> bool:
        assert self._process.pid
        return bool(os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG))

    def thaw(self) -> None:
        assert self._process.pid
        os.kill(self._process.pid, signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._line.close()


def _prepare_process(site: TrialSite, skew: float) -> None:
    logging.disable()
    os.environ[KEY_FILE_VARIABLE] = str(site.folder / KEY_FILE)
    if skew:
        real = time.time
        time.time = SystemClock.time = staticmethod(lambda: real() + skew)


async def _serve(member: Member, line: Connection) -> None:
    async def reply(work: Awaitable[object]) -> None:
        try:
            line.send(await work)
        except HookError as error:
            line.send(BrokenPromise(str(error)))
        except Exception as error:
            line.send(as_broken(error))

    await reply(member.host.start())
    while True:
        step, args, named = await asyncio.to_thread(line.recv)
        await reply(step(member, *args, **named))

"""`hookctl drill worker`: one plugin misbehaves, or its process is struck, beside a healthy one."""

import asyncio
import json
import os
import random
import signal
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Literal

from hookrun.cli.drills.case import NOTE_COMMAND
from hookrun.cli.drills.child import ForkedCall, Killed
from hookrun.cli.drills.command import drill_command
from hookrun.cli.drills.outcome import CaseResult, DrillOptions
from hookrun.cli.drills.plugins import write_plugin
from hookrun.cli.drills.promises import BrokenPromise, require, wait_until
from hookrun.cli.drills.scratch import needs_a_home
from hookrun.protocol.codes import HookCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.supervisor import Supervisor

_UNRULY: Final = "drill.unruly"
_HEALTHY: Final = "drill.healthy"
# Seconds. The deadline is short only where it is what ends the case.
_DEADLINE: Final = 0.3
_GRACE: Final = 0.1
_LATENESS: Final = 3


@dataclass(frozen=True)
class WorkerCase:
    name: str
    # The code that the call must fail with. None if the hook itself returns.
    code: str | None
    misdeed: str | None = None
    strike: tuple[Literal["worker", "fork server", "supervisor"], signal.Signals] | None = None

    @property
    def meets_deadline(self) -> bool:
        return self.code in (None, HookCode.TIMEOUT)


CASES: Final = [
    WorkerCase("spin", HookCode.TIMEOUT),
    WorkerCase("spin-on-await", HookCode.TIMEOUT),
    WorkerCase("backtrack", HookCode.TIMEOUT),
    WorkerCase("hang", HookCode.TIMEOUT),
    WorkerCase("spin-in-timer", None),
    WorkerCase("recurse", RuntimeCode.FAULT),
    WorkerCase("fill-heap", HookCode.WORKER_CRASHED),
    WorkerCase("flood-log", HookCode.TIMEOUT),
    WorkerCase("flood-calls", HookCode.TIMEOUT),
    WorkerCase("segfault", HookCode.WORKER_CRASHED, "hang", ("worker", signal.SIGSEGV)),
    WorkerCase("stopped", HookCode.TIMEOUT, "flood-calls", ("worker", signal.SIGSTOP)),
    WorkerCase("fork-server", RuntimeCode.WORKER_LOST, "hang", ("fork server", signal.SIGKILL)),
    WorkerCase("orphans", HookCode.ABORTED, "spin", ("supervisor", signal.SIGKILL)),
]


@dataclass
class _WorkerTrial:
    case: WorkerCase
    folder: Path
    seed: int
    _begun: asyncio.Event = field(default_factory=asyncio.Event)

    def run(self) -> str:
        """What was seen. The supervisor has a process to itself, which a case may kill."""
        self.folder.mkdir()
        try:
            with ForkedCall(lambda: asyncio.run(self._supervise())) as child:
                summary = child.result()
        except Killed:
            require(self.case.name == "orphans", "the supervisor was killed")
            summary = "no process outlived the supervisor"
        processes = json.loads((self.folder / "pids").read_text())
        _await_end(processes, "a process has outlived its supervisor")
        return summary

    async def _supervise(self) -> str:
        async with self._host() as host:
            for plugin_id in (_HEALTHY, _UNRULY):
                await self._expect_answer(host, plugin_id, "before")
            before = await _workers(host)
            server = _fork_server(before[_UNRULY])
            (self.folder / "pids").write_text(json.dumps([*before.values(), server]))

            began = time.monotonic()
            trouble = asyncio.create_task(self._make_trouble(host, before[_UNRULY], server))
            answers = 0
            # The healthy worker goes with the fork server too.
            while not trouble.done() and self.case.code != RuntimeCode.WORKER_LOST:
                await self._expect_answer(host, _HEALTHY, str(answers))
                answers += 1
            code = await trouble
            took = time.monotonic() - began

            require(code == self.case.code, f"the call ended with {code}, not {self.case.code}")
            require(took < _DEADLINE + _GRACE + _LATENESS, f"it took {took:.1f} s to end")
            for plugin_id in (_UNRULY, _HEALTHY):
                await self._expect_answer(host, plugin_id, "after")
            seen = f"{code or 'worker killed'} after {took:.2f} s"
            if not answers:
                return seen
            spared = (await _workers(host))[_HEALTHY] == before[_HEALTHY]
            require(spared, "the healthy plugin lost its worker")
            return f"{seen}; {answers} healthy calls meanwhile"

    @asynccontextmanager
    async def _host(self) -> AsyncIterator[Supervisor]:
        async def note(_: object) -> None:
            self._begun.set()

        brief = {"before_create": _DEADLINE, "command": _DEADLINE, "abort_grace": _GRACE}
        settings = {"plugins": {_UNRULY: {"timeouts": brief if self.case.meets_deadline else {}}}}
        home = self.folder / "home"
        async with Supervisor(
            home, database="", settings=settings, commands={NOTE_COMMAND: note}
        ) as host:
            for plugin_id in (_UNRULY, _HEALTHY):
                source = write_plugin(
                    self.folder,
                    "unruly.js",
                    {"id": plugin_id, "version": "1.0.0"},
                    categories=["site-resolver"],
                    permissions=[],
                    hostPermissions=[f"{_site(plugin_id)}/*"],
                    contributes={"hooks": {"beforeCreate": {"role": "resolve"}}},
                )
                await host.plugins.install(source, approve=True)
            yield host

    async def _make_trouble(self, host: Supervisor, worker: int, server: int) -> str | None:
        url = f"{_site(_UNRULY)}/{self.case.misdeed or self.case.name}"
        call = asyncio.create_task(host.resolve([url], save_dir=self.folder))
        if self.case.strike:
            await self._begun.wait()
            await asyncio.sleep(random.Random(self.seed).uniform(0, _DEADLINE / 2))
            victim, number = self.case.strike
            pids = {"worker": worker, "fork server": server, "supervisor": os.getpid()}
            with suppress(ProcessLookupError):  # On a slow machine, the deadline came first.
                os.kill(pids[victim], number)
        try:
            await call
        except HookError as error:
            require(
                error.details.get("plugin", error.plugin_id) == _UNRULY,
                f"the error does not name the plugin: {error}",
            )
            return error.code
        await asyncio.to_thread(_await_end, [worker], "the worker is still spinning")
        return None

    async def _expect_answer(self, host: Supervisor, plugin_id: str, path: str) -> None:
        url = f"{_site(plugin_id)}/{path}"
        request = await host.resolve([url], save_dir=self.folder)
        require(request.uris == [f"{url}/answered"], f"{plugin_id} made {request.uris} of {url}")


def _site(plugin_id: str) -> str:
    return f"https://{plugin_id}.example.org"


async def _workers(host: Supervisor) -> dict[str, int]:
    return {each.plugin_id: each.pid for each in (await host.status()).workers if each.pid}


def _parent(pid: int) -> int | None:
    """None if the process has ended."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state in "ZX" else int(parent)


def _fork_server(worker: int) -> int:
    server = _parent(worker)
    if server is None or _parent(server) != os.getpid():
        raise BrokenPromise("the worker is no child of this supervisor's fork server")
    return server


def _await_end(pids: list[int], problem: str) -> None:
    def running() -> list[int]:
        return [pid for pid in pids if _parent(pid) is not None]

    try:
        wait_until(lambda: not running(), problem, _LATENESS)
    except BrokenPromise:
        # Or one would spin on the operator's machine for good.
        for pid in running():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        raise


@needs_a_home
def run(options: DrillOptions) -> Iterator[CaseResult]:
    for case in CASES:
        if options.wants(case.name):
            trial = _WorkerTrial(case, options.scratch / case.name, options.seed)
            yield options.try_once(case.name, trial.run)


worker = drill_command(
    "worker",
    run,
    cases=[case.name for case in CASES],
    help="""Run a plugin that spins, hangs, floods or crashes, beside one that behaves.

    The call must end in time with the right code, the next one must work, the healthy plugin must
    keep answering, and no process may outlive its supervisor.
    """,
)

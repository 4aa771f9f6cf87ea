"""The wall clock is set forward or back, under a running supervisor or between two."""

import asyncio
import errno
import time
from contextlib import AsyncExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.clock_history import ClockHistory
from hookrun.journal.store.delivery_policy import DAY, HOUR, MINUTE
from hookrun.supervisor import Supervisor
from hookrun.supervisor.events import clock_watch
from support.clock import ManualClock
from support.plugins import install
from support.subscribers import World, complete, states, subscriber
from support.thorough import cases

YEAR = 365 * DAY


class WrongClock(ManualClock):
    error = 0

    def time(self):
        return self.now + self.error


class Machine(AsyncExitStack):
    def __init__(self, folder, between, monkeypatch):
        super().__init__()
        self.folder, self.between = folder, between
        self.clock, self.world = WrongClock(), World()
        self.settings = {}
        self.booted = self.clock.now
        monkeypatch.setattr(clock_watch, "BOOT_ID", folder / "boot_id")
        monkeypatch.setattr(clock_watch, "_uptime_ms", self.uptime_ms)
        clock_watch.BOOT_ID.write_text("first")

    def uptime_ms(self):
        return int((self.clock.now - self.booted) * 1000)

    async def start(self):
        adapters = {"commands": self.world.commands, "clock": self.clock, "jitter": lambda: 1.0}
        host = Supervisor(self.folder / "home", settings=self.settings, **adapters)
        self.host = await self.enter_async_context(host)

    async def __aenter__(self):
        await self.start()
        await self.host.plugins.install(subscriber(self.folder, "acme.hook"), approve=True)
        return self

    async def set_clock(self, error):
        if self.between != "nothing":
            await self.aclose()
        if self.between == "a reboot":
            clock_watch.BOOT_ID.write_text(str(time.monotonic()))
            self.booted = self.clock.now
        self.clock.error = error
        if self.between != "nothing":
            await self.start()
        await self.wait(0)

    async def complete(self, *task_ids):
        for task_id in task_ids:
            await complete(self.host, self.folder, task_id)
        await self.wait(0)

    async def wait(self, seconds):
        self.clock.advance(seconds)
        # The second pass begins behind any sweep that fell due.
        await self.host.deliveries.drain()
        await self.host.deliveries.drain()

    async def states(self):
        return states(await self.host.deliveries.list())

    async def stored(self):
        lists = (self.host.deliveries, self.host.tasks, self.host.occurrences)
        return [len(await each.list()) for each in (self.host.invocations, *lists)]


@pytest.fixture(params=cases(["nothing", "a restart", "a reboot"], usually=["nothing", "a reboot"]))
def machine(request, tmp_path, monkeypatch):
    return Machine(tmp_path, request.param, monkeypatch)


async def test_retries_and_the_breaker_do_not_wait_for_a_clock_that_was_ahead(machine):
    async with machine:
        await machine.set_clock(YEAR)
        machine.world.down.add("acme.hook")
        await machine.complete(*"abcdef")
        assert await machine.states() == [("pending", 1)] * 5 + [("pending", 0)]
        machine.world.down.clear()
        await machine.set_clock(0)
        await machine.complete("g")
        assert await machine.states() == [("delivered", 2)] * 5 + [("delivered", 1)] * 2


@pytest.mark.parametrize("errors", [(-30 * DAY, 0), (0, YEAR), (0, -YEAR, 0), (0, YEAR, 0)])
async def test_a_jump_expires_nothing_but_time_that_passes_still_does(machine, errors):
    machine.settings = {"delivery": {"base_delay": MINUTE}}
    async with machine:
        await machine.set_clock(errors[0])
        machine.world.down.add("acme.hook")
        await machine.complete("t")
        for error in errors[1:]:
            await machine.set_clock(error)
        await machine.wait(6 * DAY)
        [(status, attempts)] = await machine.states()
        assert (status, attempts > 1) == ("pending", True)
        await machine.wait(DAY + 1)
        assert await machine.states() == [("expired", attempts)]


@pytest.mark.parametrize("errors", [(-YEAR, 0), (0, YEAR), (YEAR, 0)])
async def test_retention_counts_the_time_that_really_passed(machine, errors):
    async with machine:
        await machine.set_clock(errors[0])
        await machine.complete("t")
        everything = await machine.stored()
        await machine.set_clock(errors[1])
        await machine.wait(14 * DAY - HOUR)
        assert await machine.stored() == everything
        await machine.wait(2 * HOUR)
        assert await machine.stored() == [0, 1, 1, 1]
        await machine.wait(77 * DAY)
        assert await machine.stored() == [0, 0, 0, 0]


async def test_the_time_between_two_owners_counts(tmp_path, monkeypatch):
    async with Machine(tmp_path, "a restart", monkeypatch) as machine:
        machine.world.down.add("acme.hook")
        await machine.complete("t")
        await machine.aclose()
        machine.clock.advance(8 * DAY)
        await machine.start()
        await machine.wait(0)
        assert await machine.states() == [("expired", 1)]


@pytest.mark.parametrize("error", [YEAR, -YEAR])
async def test_a_running_delivery_keeps_its_lease(tmp_path, monkeypatch, error):
    async with Machine(tmp_path, "nothing", monkeypatch) as machine:
        hold = machine.world.hold("acme.hook", "after")
        await complete(machine.host, tmp_path, "t")
        await asyncio.to_thread(hold.wait)
        machine.clock.error = error
        hooks = {"afterComplete": "audit"}
        await install(
            machine.host, tmp_path, "acme.b", "hooks.afterComplete(() => {})", hooks=hooks
        )
        await complete(machine.host, tmp_path, "u")
        async for _ in machine.host.deliveries.watch(plugin_id="acme.b", history=True):
            break
        hold.release()
        await machine.wait(0)
        assert len(machine.world.effects["acme.hook"]) == 2


async def test_a_report_does_not_wait_for_a_clock_that_was_ahead(tmp_path):
    class Full(Effects):
        def rename_noreplace(self, *args, **keywords):
            raise OSError(errno.ENOSPC, "No space left on device")

    clock, home, download = WrongClock(), tmp_path / "home", tmp_path / "a.bin"
    clock.error = YEAR
    download.write_text("a")
    async with Supervisor(home, clock=clock, effects=Full()) as host:
        report = {"downloader": "aria2", "path": str(download), "save_dir": f"{tmp_path}/out"}
        (tmp_path / "out").mkdir()
        inbox.drop(home / "inbox", report, Effects())
        assert (await host.inbox.drain()).waiting == 1
    clock.error = 0
    async with Supervisor(home, clock=clock) as host:
        await host.inbox.drain()
        assert [each.state for each in await host.inbox.list()] == ["done"]


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from([0, 0, 1, -3, 400, -400]))))
def test_whatever_the_clock_does_nothing_seems_older_than_it_is(steps):
    """Each step is days that pass, and the days by which the clock is then wrong."""
    day, true, history, stamps = DAY * 1000, 1000, ClockHistory(), []
    for passed, error in steps:
        true += passed
        now = (true + error) * day
        history = history.advanced(now, passed * day if stamps else 0)
        stamps.append((true, now))
        lowest, highest = history.shown(now, 30 * day)
        for written, stamp in stamps:
            assert history.age(now, stamp) <= (true - written) * day
            assert true - written >= 30 or lowest <= stamp <= highest

"""A home's storage fails under real plugins: none is blamed, and nothing acknowledged is lost."""

import sqlite3
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest

from hookrun.journal.writer import writer
from hookrun.supervisor import BlockingSupervisor, HookError
from support.plugins import write_plugin
from support.storage_faults import damage_table, fill, small_volume
from support.subscribers import World, states, subscriber

pytestmark = pytest.mark.sqlite_only("these are faults of its file")

STORES = """
hooks.onError(async () => {
  await commands.execute("app.world.before", {plugin: "acme.store"});
  await storage.set("seen", "x".repeat(60000));
});
"""


@pytest.fixture(params=["full", "locked"])
def trouble(request, tmp_path, monkeypatch):
    """A home, the code that its fault gives, and a context in which the fault lasts."""
    disk = tmp_path / "disk"

    @contextmanager
    def full():
        fill(disk)
        yield
        (disk / "ballast").unlink()

    @contextmanager
    def locked():
        with closing(sqlite3.connect(disk / "home/hookrun.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    if request.param == "full":
        with small_volume(disk):
            yield disk / "home", "host.storage_full", full
    else:
        monkeypatch.setattr(writer, "WriterLimits", partial(writer.WriterLimits, busy_wait=0.05))
        yield disk / "home", "host.storage_locked", locked


def refusal(action, *args, **options):
    with pytest.raises(HookError) as raised:
        action(*args, **options)
    assert raised.value.plugin_id is None
    return raised.value.code


@pytest.mark.guarantee(id="H14", holds=True)
def test_a_receipt_waits_out_the_fault_and_the_hook_is_not_repeated(tmp_path, trouble):
    (home, code, fault), world = trouble, World()
    with BlockingSupervisor(home, commands=world.commands) as host:
        host.plugins.install(subscriber(tmp_path, "acme.hook"), approve=True)
        held = world.hold("acme.hook", "after")
        host.fail("acknowledged", save_dir=tmp_path)
        held.wait()
        with fault():
            held.release()
            assert refusal(host.deliveries.drain) == code
            assert refusal(host.fail, "refused", save_dir=tmp_path) == code
            assert [task.id for task in host.tasks.list()] == ["acknowledged"]
        host.fail("refused", save_dir=tmp_path)
        assert host.deliveries.drain().remaining == 0
    with BlockingSupervisor(home) as host:
        assert states(host.deliveries.list()) == [("delivered", 1)] * 2
    assert len(world.effects["acme.hook"]) == 2


def test_a_hook_that_throws_because_of_the_fault_uses_no_attempt(tmp_path, trouble, clock):
    (home, code, fault), world = trouble, World()
    plugin = write_plugin(
        tmp_path,
        "acme.store",
        STORES,
        hooks={"onError": "audit"},
        permissions=["storage"],
        invokesCommands=["app.world.before"],
    )
    settings = {"delivery": {"attempts": 1}}
    with BlockingSupervisor(home, settings=settings, commands=world.commands, clock=clock) as host:
        host.plugins.install(plugin, approve=True)
        held = world.hold("acme.store", "before")
        host.fail("t", save_dir=tmp_path)
        held.wait()
        with fault():
            held.release()
            # The first may be refused while the hook still runs.
            while host.status().workers[0].running:
                refusal(host.deliveries.drain)
            assert refusal(host.deliveries.drain) == code
        while host.deliveries.list()[0].status in ("delivering", "pending"):
            clock.advance(5)
            # A drain that meets the pass which records the setback still hears of the fault.
            with suppress(HookError):
                host.deliveries.drain()
        [row] = host.deliveries.list()
    assert (row.status, row.attempts, row.last_error.plugin_id) == ("delivered", 1, None)


@pytest.mark.parametrize("table", ["deliveries", "occurrences", "delivery_ledger"])
def test_a_damaged_database_is_reported_and_left_as_it_is(tmp_path, table):
    home, world = tmp_path / "home", World()
    world.down.add("acme.hook")
    settings = {"delivery": {"base_delay": 0.1, "attempts": 32, "breaker_threshold": 100}}
    with BlockingSupervisor(home, settings=settings, commands=world.commands) as host:
        host.plugins.install(subscriber(tmp_path, "acme.hook"), approve=True)
        host.fail("t", save_dir=tmp_path)
    database = home / "hookrun.db"
    sound = database.read_bytes()
    damage_table(database, table)

    def use():
        with BlockingSupervisor(home, commands=world.commands) as host:
            host.fail("another", save_dir=tmp_path)

    assert refusal(use) == "host.storage_corrupt"
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT id FROM tasks").fetchall() == [("t",)]

    database.write_bytes(sound)
    world.down.clear()
    with BlockingSupervisor(home, commands=world.commands) as host:
        outcomes = host.deliveries.watch(history=True)
        assert next(row for row in outcomes if row.finished_at).status == "delivered"

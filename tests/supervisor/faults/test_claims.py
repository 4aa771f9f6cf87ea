"""A write that reaches the disk late is judged by the authority that holds then."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from hookrun.supervisor import HookError, Supervisor
from support.actors import URL
from support.stage import failure, id_of, open_stage, turns, until
from support.writes import Gate, SteppedCommits

A = id_of("a")


async def stall_disk(stage, effects):
    """Whatever is written from now on queues up, until the gate is opened."""
    gate = effects.before = Gate()
    stage.stalled = asyncio.ensure_future(stage.host.create([URL], save_dir=stage.folder))
    await gate.reached()
    return gate


@pytest.mark.guarantee(id="H21", holds=False)
async def test_nothing_is_made_out_to_a_plugin_behind_the_commit_that_disables_it(tmp_path, clock):
    effects = SteppedCommits()
    async with open_stage(tmp_path, clock, "a", adapters={"effects": effects}) as stage:
        gate = await stall_disk(stage, effects)
        disabling = asyncio.ensure_future(stage.host.plugins.disable(A))
        await turns()
        enqueuing = asyncio.ensure_future(stage.host.deliveries.enqueue(f"{A}.run", "1"))
        await turns()
        gate.open()
        await disabling
        assert (await failure(enqueuing)).code == "plugin.command.not_available"
        assert await stage.host.deliveries.list() == []


async def test_a_guests_write_that_was_queued_is_dropped_when_its_entry_is_aborted(tmp_path, clock):
    effects = SteppedCommits()
    async with open_stage(tmp_path, clock, adapters={"effects": effects}) as stage:
        await stage.add("a", permissions=["storage"])
        await stage.run("a", "storage.set('key', 'before')")
        gate = await stall_disk(stage, effects)
        call = await stage.reach("a", "storage.set('key', 'late').catch(() => {}); gate('here')")
        await turns()
        call.cancel()
        await turns()
        gate.open()
        assert (await stage.run("a", "storage.get('key')"))["value"] == "before"


async def test_a_tasks_write_that_outlived_its_wait_never_lands(tmp_path, patience):
    async with Supervisor(tmp_path / "home") as host:
        with closing(sqlite3.connect(tmp_path / "home/hookrun.db")) as other:
            await host.create([URL], save_dir=tmp_path, task_id="before")
            other.execute("BEGIN IMMEDIATE")
            patience(0.3)
            error = await failure(host.create([URL], save_dir=tmp_path, task_id="late"))
            patience(60)
            other.rollback()
            await host.create([URL], save_dir=tmp_path, task_id="after")
        assert error.code == "host.outcome_unknown"
        assert {task.id for task in await host.tasks.list()} == {"before", "after"}


@pytest.mark.guarantee(id="H21", holds=False)
@pytest.mark.parametrize("lands", [True, False])
async def test_a_plugin_stays_shut_until_its_late_revoke_is_known(tmp_path, clock, patience, lands):
    effects, gate = SteppedCommits(), Gate()

    def slow_disk(connection):
        if connection.execute("SELECT 1 FROM plugins WHERE granted LIKE '%http%'").fetchone():
            effects.before = slow_disk  # It is some other commit.
            return
        gate()
        if not lands:
            raise sqlite3.OperationalError("disk I/O error")

    async def reopened():
        clock.advance(1)
        try:
            return [await stage.run("a", "http.available")]
        except HookError:
            return None

    async with open_stage(tmp_path, clock, "b", adapters={"effects": effects}) as stage:
        await stage.add("a", optionalPermissions=["http"])
        await stage.host.plugins.grant(A, "http")
        effects.before = slow_disk
        patience(0.3)
        error = await failure(stage.host.plugins.revoke(A, "http"))
        assert error.code == "host.outcome_unknown"
        refusal = await failure(stage.run("a", "http.available"))
        assert (refusal.fault, refusal.retryable) == ("host", True)
        assert await stage.run("b", "1 + 1") == 2

        patience(60)
        gate.open()
        assert await until(reopened) == [not lands]
        assert ("http" in (await stage.host.plugins.get(A)).granted) == (not lands)

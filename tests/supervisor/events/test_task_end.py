import asyncio
import json
import os

import pytest

from hookrun.journal.store.occurrences import list_occurrences
from hookrun.journal.store.tasks import RemoveTask, get_task
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import TaskError
from hookrun.supervisor.downloads.tasks.leases import Lease
from support.deliveries import Rig, plugin
from support.writes import Gate, Run, hold, raising


@pytest.mark.guarantee(id="H20", holds=True)
async def test_every_candidate_gets_one_row_and_no_other_plugin_does(tmp_path):
    others = [
        plugin("c.errors", hooks=["onError"]),
        plugin("d.off", enabled=False),
        plugin("e.revoked", permissions=frozenset()),
    ]
    async with Rig(tmp_path, "a.one", "b.two", *others) as rig:
        done, failed = await rig.finish(), await rig.finish("error")
        assert sorted((row.task_id, row.hook, row.plugin_id) for row in rig.rows()) == [
            (done.id, "afterComplete", "a.one"),
            (done.id, "afterComplete", "b.two"),
            (failed.id, "onError", "a.one"),
            (failed.id, "onError", "b.two"),
            (failed.id, "onError", "c.errors"),
        ]
        first, second = list_occurrences(rig.store.db)
        assert (first.task_id, first.status, first.file_path) == (
            done.id,
            "completed",
            done.file_path,
        )
        assert (second.status, second.error) == ("error", failed.error)
        assert {row.occurrence_id for row in rig.rows()} == {first.id, second.id}
        assert rig.calls == [], "nothing is delivered before the scheduler starts"


@pytest.mark.guarantee(id="H20", holds=False)
async def test_a_failure_late_in_the_transaction_leaves_nothing(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        task, refuse = rig.task(), Run(raising(HookError("host.task_conflict", "no")))
        with pytest.raises(HookError, match="no"):
            await rig.end(task, also=refuse)
        assert get_task(rig.store.db, task.id) is None
        assert rig.rows() == list_occurrences(rig.store.db) == rig.ledger() == []


async def test_one_completion_reported_many_times_is_one_occurrence(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        task = rig.task()
        stored = await asyncio.gather(*(rig.end(task) for _ in range(20)))
        assert stored == [task] * 20
        assert len(rig.rows()) == len(list_occurrences(rig.store.db)) == 1
        with pytest.raises(HookError, match="task_conflict"):
            await rig.finish("error", id=task.id)


async def test_the_payload_is_canonical_json(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        name = os.fsdecode(b"/downloads/caf\xe9 \xe6\x98\xa0.bin")
        await rig.finish("error", file_path=name)
        [(payload,)] = rig.read("SELECT payload FROM deliveries")
        event = json.loads(payload)
        spelled = json.dumps(event, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert payload == spelled.encode()
        assert list(event) == ["delivery", "error", "filePath", "task"]
        assert event["filePath"] == "/downloads/caf\ufffd 映.bin"
        assert list_occurrences(rig.store.db)[0].file_path == name


async def test_a_task_no_hook_could_be_given_still_ends_and_leaves_a_dead_letter(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        task = await rig.finish("error", error=TaskError(code="E", message="x" * 16_385))
        assert get_task(rig.store.db, task.id).status == "error"
        assert [warning.code for warning in task.warnings] == ["plugin.post.permanent"]
        assert rig.states() == [("malformed", 0)]
        assert [skip.reason for skip in (await rig.replay()).skipped] == ["malformed"]


async def test_removing_the_task_keeps_its_delivery(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        task = await rig.finish()
        await rig.store.writer.write(RemoveTask(task.id))
        await rig.drain()
        assert [call.content.task.id for call in rig.calls] == [task.id]


async def test_a_task_that_ends_during_a_policy_change_waits_for_it(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        started = []

        async def end_a_task():
            started.append(asyncio.create_task(rig.end(rig.task())))
            await asyncio.wait(started, timeout=0.05)
            assert not started[0].done()

        await rig.change("a.one", plugin("a.one", "2.0.0"), "superseded", meanwhile=end_a_task)
        assert (await started[0]).status == "completed"
        assert [(row.plugin_version, row.status) for row in rig.rows()] == [("2.0.0", "pending")]


async def test_a_policy_change_in_mid_transaction_leads_to_a_new_snapshot(tmp_path):
    async with Rig(tmp_path, "a.one", plugin("b.new", enabled=False)) as rig:
        gate = Gate()
        ending = asyncio.create_task(rig.end(rig.task(), also=Run(gate)))
        await gate.reached()
        await rig.change("b.new", plugin("b.new"))
        gate.open()
        await ending
        assert sorted(row.plugin_id for row in rig.rows()) == ["a.one", "b.new"]
        assert len(list_occurrences(rig.store.db)) == 1


async def test_a_policy_change_during_the_commit_follows_it_and_retires_the_row(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        gate = rig.effects.before = Gate()
        ending = asyncio.create_task(rig.finish())
        await gate.reached()
        change = asyncio.create_task(rig.change("a.one", None, "uninstalled"))
        await asyncio.sleep(0)
        gate.open()
        await asyncio.gather(ending, change)
        assert rig.states() == [("uninstalled", 0)]


async def test_the_callers_own_revoked_claim_is_final(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        lease, gate = Lease("task", False), hold(rig.store.writer)
        ending = rig.end(rig.task(), lease=lease)
        await lease.cell.revoke()
        gate.open()
        with pytest.raises(HookError, match="authority_revoked"):
            await ending
        assert rig.rows() == []

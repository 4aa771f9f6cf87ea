"""A write commits only if every cell it claimed is ready, at that revision, at COMMIT."""

import asyncio
import gc
import random
import time
import weakref

import pytest

from hookrun.journal.writer import cells
from hookrun.journal.writer.cells import Cell
from hookrun.protocol.errors import HookError
from support.writes import Gate, Note, Run, hold, notes, raising


def refusal(future):
    receipt = future.result(20)
    assert receipt.outcome == "refused"
    assert receipt.error.plugin_id is None
    return receipt.error.code, receipt.error.retryable


PENDING = ("host.authority_pending", True)
REVOKED = ("host.authority_revoked", False)


@pytest.mark.parametrize(
    ("steps", "old_claim", "new_claim"),
    [
        ("", None, None),
        ("invalidate", PENDING, PENDING),
        ("invalidate restore", None, None),
        ("invalidate publish", REVOKED, None),
        ("invalidate publish invalidate", REVOKED, PENDING),
        ("invalidate publish invalidate restore", REVOKED, None),
        ("invalidate mark_uncertain", PENDING, PENDING),
        ("invalidate mark_uncertain restore", PENDING, PENDING),
        ("invalidate mark_uncertain invalidate restore", PENDING, PENDING),
        ("invalidate mark_uncertain publish", REVOKED, None),
        ("invalidate revoke restore", REVOKED, REVOKED),
        ("revoke publish", REVOKED, REVOKED),
        ("revoke_nowait mark_uncertain publish", REVOKED, REVOKED),
    ],
)
async def test_what_each_history_of_a_cell_admits(store, writer, steps, old_claim, new_claim):
    cell = Cell("the grant")
    before = cell.claim()
    for step in steps.split():
        if waiting := getattr(cell, step)():
            await waiting

    for text, claim, expected in [("old", before, old_claim), ("new", cell.claim(), new_claim)]:
        future = writer.submit(Note(text), [claim])
        assert refusal(future) == expected if expected else future.result(20).value == text
        assert (text in notes(store.db)) == (expected is None)


async def test_revoking_a_queued_write_keeps_it_from_running(writer):
    cell, ran = Cell("the grant"), []
    gate = hold(writer)
    future = writer.submit(Run(ran.append), [cell.claim()])
    await cell.revoke()
    gate.open()

    assert refusal(future) == REVOKED
    assert not ran


async def test_revoking_mid_operation_undoes_it_and_spares_its_batch(store, writer, effects):
    cell, inside = Cell("the grant"), Gate()
    gate = hold(writer)
    first = writer.submit(Note("first"))
    revoked = writer.submit(Note("revoked", inside), [Cell("another").claim(), cell.claim()])
    last = writer.submit(Note("last"))
    gate.open()
    await inside.reached()
    await cell.revoke()
    inside.open()

    assert refusal(revoked) == REVOKED
    assert [first.result(20).value, last.result(20).value] == notes(store.db) == ["first", "last"]
    assert effects.commits == 2


async def test_revoking_after_the_operation_and_just_before_commit(store, writer):
    cell, last_step = Cell("the grant"), Gate()
    gate = hold(writer)
    revoked = writer.submit(Note("revoked"), [cell.claim()])
    last = writer.submit(Run(last_step))
    gate.open()
    await last_step.reached()
    await cell.revoke()
    last_step.open()

    assert refusal(revoked) == REVOKED
    assert last.result(20).outcome == "committed"
    assert notes(store.db) == []


@pytest.mark.parametrize("close", [Cell.revoke, Cell.invalidate])
async def test_closing_a_cell_outlasts_a_commit_in_flight(store, writer, effects, close):
    cell = Cell("the grant")
    effects.before = committing = Gate()
    future = writer.submit(Note("in flight"), [cell.claim()])
    await committing.reached()

    impatient, closing = asyncio.create_task(close(cell)), asyncio.create_task(close(cell))
    await Cell("unrelated").revoke()
    for _ in range(10):
        await asyncio.sleep(0)
    impatient.cancel()
    for _ in range(10):
        await asyncio.sleep(0)
    assert not closing.done()
    committing.open()
    await closing

    assert notes(store.db) == ["in flight"]
    assert future.result(20).outcome == "committed"


async def test_a_commit_that_hangs_leaves_the_cell_shut(writer, effects, monkeypatch):
    monkeypatch.setattr(cells, "COMMIT_WAIT", 0.01)
    cell = Cell("the grant")
    effects.before = committing = Gate()
    writer.submit(Note("slow"), [cell.claim()])
    await committing.reached()

    with pytest.raises(HookError, match="in flight"):
        await cell.invalidate()
    committing.open()
    assert refusal(writer.submit(Note("next"), [cell.claim()])) == PENDING


async def test_a_stalled_loop_neither_delays_a_commit_nor_admits_a_revoked_write(store, writer):
    live, revoked = Cell("live"), Cell("revoked")
    gate = hold(writer)
    allowed = asyncio.create_task(writer.write(Note("allowed"), [live.claim()]))
    denied = asyncio.create_task(writer.write(Note("denied"), [revoked.claim()]))
    await asyncio.sleep(0)
    await revoked.revoke()

    gate.open()
    time.sleep(0.2)
    writer.submit(Note("behind both")).result(20)

    assert not allowed.done(), "the loop has not run since the gate opened"
    assert notes(store.db) == ["allowed", "behind both"]
    assert await allowed == "allowed"
    with pytest.raises(HookError, match="revoked has changed or ended"):
        await denied


async def test_a_reused_name_revives_nothing(store, writer):
    retired = Cell("plugin acme.sorter")
    late = retired.claim()
    await retired.revoke()
    successor = Cell("plugin acme.sorter")
    assert successor.revision == late.revision

    assert refusal(writer.submit(Note("late"), [late])) == REVOKED
    await writer.write(Note("current"), [successor.claim()])
    assert notes(store.db) == ["current"]


def test_revoking_from_inside_a_receipt_callback(store, writer):
    cell, followers = Cell("the grant"), []

    def revoke_then_write(_):
        asyncio.run(cell.revoke())
        followers.append(writer.submit(Note("after"), [cell.claim()]))

    gate = hold(writer)
    first = writer.submit(Note("before"), [cell.claim()])
    first.add_done_callback(revoke_then_write)
    second = writer.submit(Note("same commit"), [cell.claim()])
    gate.open()

    assert second.result(20).outcome == first.result().outcome == "committed"
    assert refusal(followers[0]) == REVOKED
    assert notes(store.db) == ["before", "same commit"]


def test_revoking_from_inside_the_operation_itself(store, writer):
    cell = Cell("the grant")
    future = writer.submit(Note("own goal", lambda db: cell.revoke_nowait()), [cell.claim()])
    assert refusal(future) == REVOKED
    assert notes(store.db) == []


def test_a_refusal_that_rested_on_an_undone_write_is_decided_again(store, writer):
    def take_if_free(db):
        if notes(db):
            raising(HookError("host.task_conflict", "taken"))()
        return Note("second").apply(db)

    cell = Cell("the grant")
    gate = hold(writer)
    first = writer.submit(Note("first", lambda db: cell.revoke_nowait()), [cell.claim()])
    second = writer.submit(Run(take_if_free))
    gate.open()

    assert refusal(first) == REVOKED
    assert second.result(20).value == "second"


async def test_nothing_commits_after_revoke_returns_in_a_race(store, writer):
    random_source = random.Random(7)
    seen_at_revocation, futures = set(), {}
    for round_number in range(150):
        cell = Cell("the grant")
        for text in (f"{round_number}a", f"{round_number}b"):
            futures[text] = writer.submit(Note(text), [cell.claim()])
            time.sleep(random_source.random() / 2000)
        await cell.revoke()
        seen_at_revocation |= {f"{round_number}a", f"{round_number}b"} & set(notes(store.db))

    committed = {text for text, f in futures.items() if f.result(20).outcome == "committed"}
    assert committed == seen_at_revocation == set(notes(store.db))


def test_a_descriptor_keeps_its_cells_only_until_it_settles(writer):
    class Watched(Cell):
        pass

    cell = Watched("the grant")
    watch = weakref.ref(cell)
    gate = hold(writer)
    future = writer.submit(Note("kept"), [cell.claim()])
    del cell
    gc.collect()
    assert watch()

    gate.open()
    assert future.result(20).outcome == "committed"
    writer.write_blocking(Note("next"))
    assert watch() is None

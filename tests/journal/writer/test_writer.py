"""Order, group commit, receipts, bounded waits and epochs."""

import asyncio
import errno
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookrun.journal.writer.writer import WriterLimits
from hookrun.protocol.errors import HookError
from support.postgres import read_store
from support.writes import Gate, Note, Run, hold, notes, raising


def ending(future):
    receipt = future.result(20)
    return receipt.outcome, receipt.error and receipt.error.code


def test_writes_and_receipts_keep_their_order_and_share_commits(store, writer, effects, database):
    texts, receipts = [str(number) for number in range(600)], []
    gate = hold(writer)
    for text in texts:
        writer.submit(Note(text)).add_done_callback(lambda f: receipts.append(f.result().value))
    gate.open()
    writer.close()

    assert receipts == notes(store.db) == texts
    assert effects.commits == 1 + {"sqlite": 3, "postgres": 10}[database]


def test_each_of_many_senders_keeps_its_own_order(store, writer):
    def send(sender):
        return [writer.submit(Note(f"{sender}:{number:02}")) for number in range(50)][-1].result(20)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(send, range(20)))
    stored = notes(store.db)
    for sender in range(20):
        own = [text for text in stored if text.startswith(f"{sender}:")]
        assert own == [f"{sender}:{number:02}" for number in range(50)]


def test_one_refusal_or_failure_leaves_the_rest_of_its_batch(store, writer, effects):
    gate = hold(writer)
    futures = [
        writer.submit(Note("a")),
        writer.submit(Note("refused", raising(HookError("host.task_conflict", "no")))),
        writer.submit(Note("a")),
        writer.submit(Note("bug", raising(KeyError("oops")))),
        writer.submit(Note("b")),
    ]
    gate.open()

    assert [ending(future) for future in futures] == [
        ("committed", None),
        ("refused", "host.task_conflict"),
        ("rolled_back", "host.internal_error"),
        ("rolled_back", "host.internal_error"),
        ("committed", None),
    ]
    assert notes(store.db) == ["a", "b"]
    assert effects.commits == 2


@pytest.mark.sqlite_only("INSERT OR ROLLBACK")
def test_when_sqlite_aborts_the_transaction_the_rest_run_again(store, writer):
    runs = []
    gate = hold(writer)
    first = writer.submit(Note("a", runs.append))
    aborting = writer.submit(
        Run(lambda db: db.execute("INSERT OR ROLLBACK INTO notes VALUES ('a', 0)"))
    )
    last = writer.submit(Note("b"))
    gate.open()

    assert [ending(f)[0] for f in (first, aborting, last)] == [
        "committed",
        "rolled_back",
        "committed",
    ]
    assert notes(store.db) == ["a", "b"]
    assert len(runs) == 2


@pytest.mark.sqlite_only("its pragmas")
def test_no_receipt_comes_before_the_sync(writer, effects):
    settings = "SELECT * FROM pragma_synchronous, pragma_journal_mode, pragma_foreign_keys"
    assert writer.write_blocking(Run(lambda db: db.execute(settings).fetchone())) == (2, "wal", 1)

    effects.after = syncing = Gate()
    future = writer.submit(Note("a"))
    syncing.wait()
    assert not future.done()
    syncing.open()
    assert ending(future) == ("committed", None)


@pytest.mark.sqlite_only("INSERT OR ROLLBACK")
def test_a_write_that_runs_twice_gets_one_receipt(store, writer):
    receipts = []
    gate = hold(writer)
    writer.submit(Note("a")).add_done_callback(receipts.append)
    writer.submit(Run(lambda db: db.execute("INSERT OR ROLLBACK INTO notes VALUES ('a', 0)")))
    writer.submit(Run(raising(SystemExit()))).add_done_callback(receipts.append)
    gate.open()
    writer.close()

    assert [ending(future)[0] for future in receipts] == ["rolled_back", "rolled_back"]
    assert notes(store.db) == []


async def test_cancelling_withdraws_a_queued_write(store, writer):
    gate = hold(writer)
    caller = asyncio.create_task(writer.write(Note("withdrawn")))
    await asyncio.sleep(0)
    caller.cancel()
    with pytest.raises(asyncio.CancelledError):
        await caller
    gate.open()

    await writer.write(Note("next"))
    assert notes(store.db) == ["next"]


async def test_cancelling_waits_for_a_dispatched_write(store, writer):
    inside = Gate()
    caller = asyncio.create_task(writer.write(Note("dispatched", inside)))
    await inside.reached()
    caller.cancel()
    for _ in range(10):
        await asyncio.sleep(0)
    assert not caller.done()

    inside.open()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert notes(store.db) == ["dispatched"]


@pytest.mark.parametrize("limits", [WriterLimits(queued=2)])
def test_a_full_queue_refuses_at_once(store, writer):
    gate = hold(writer)
    futures = [writer.submit(Note(text)) for text in "abc"]
    assert ending(futures[2]) == ("refused", "host.storage_busy")
    gate.open()

    assert ending(futures[1]) == ("committed", None)
    assert notes(store.db) == ["a", "b"]


async def test_expiry_refuses_and_never_grants(store, writer):
    gate = hold(writer)
    writer.limits = WriterLimits(queue_wait=0.01)
    unattended = writer.submit(Note("submitted"))
    with pytest.raises(HookError, match="for its turn") as awaited:
        await writer.write(Note("awaited"))
    with pytest.raises(HookError) as blocked:
        writer.write_blocking(Note("blocked on"))
    gate.open()

    assert awaited.value.retryable
    assert blocked.value.code == "host.storage_busy"
    assert ending(unattended) == ("refused", "host.storage_busy")
    assert notes(store.db) == []


async def test_a_receipt_that_comes_too_late_is_unknown_and_not_replayed(store, writer, effects):
    writer.limits = WriterLimits(queue_wait=0.25, commit_wait=0.01)
    effects.before = committing = Gate()
    with pytest.raises(HookError) as caught:
        await writer.write(Note("late"))
    assert (caught.value.code, caught.value.retryable) == ("host.outcome_unknown", False)

    writer.limits = WriterLimits()
    committing.open()
    await writer.write(Note("next"))
    assert notes(store.db) == ["late", "next"]


@pytest.mark.parametrize(
    ("moment", "expected", "stored"),
    [
        ("before", ("rolled_back", "host.storage_unavailable"), []),
        ("after", ("unknown", "host.outcome_unknown"), ["in flight"]),
    ],
)
def test_the_writer_dies_around_commit(store, writer, effects, moment, expected, stored):
    dying = Gate()

    def die(_):
        dying()
        raise SystemExit

    setattr(effects, moment, die)
    past_epoch = writer.epoch.claim()
    in_flight = writer.submit(Note("in flight"))
    dying.wait()
    waiting = writer.submit(Note("waiting"))
    dying.open()

    assert ending(in_flight) == expected
    assert ending(waiting) == ("refused", "host.storage_unavailable")
    assert waiting.result().error.retryable
    stale = writer.submit(Note("stale"), [past_epoch])
    assert ending(stale) == ("refused", "host.authority_revoked")
    writer.write_blocking(Note("replacement"), [writer.epoch.claim()])
    assert notes(store.db) == [*stored, "replacement"]


def test_a_commit_error_is_unknown_only_if_the_transaction_ended(store, writer, effects):
    effects.before = raising(OSError(errno.EIO, "I/O error"))
    assert ending(writer.submit(Note("a"))) == ("rolled_back", "host.storage_unavailable")
    effects.after = raising(sqlite3.OperationalError("disk I/O error"))
    assert ending(writer.submit(Note("b"))) == ("unknown", "host.outcome_unknown")
    assert ending(writer.submit(Note("c"))) == ("committed", None)
    assert notes(store.db) == ["b", "c"]


def test_closing_finishes_accepted_writes_and_refuses_new_ones(store, writer):
    accepted = [writer.submit(Note(text)) for text in "abc"]
    store.close()

    assert all(future.done() for future in accepted)
    assert ending(writer.submit(Note("late"))) == ("refused", "host.storage_closed")
    with read_store(store.path.parent) as db:
        assert notes(db) == ["a", "b", "c"]


def test_the_writer_refuses_to_wait_for_itself(writer):
    with pytest.raises(HookError, match="cannot wait for itself"):
        writer.write_blocking(Run(lambda db: writer.write_blocking(Note("inner"))))

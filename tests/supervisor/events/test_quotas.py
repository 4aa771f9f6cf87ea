import msgspec
import pytest

from hookrun.journal.store import delivery_tombstones
from hookrun.journal.store.delivery_policy import DAY, HOUR, MINUTE, DeliveryPolicy
from hookrun.journal.store.delivery_tombstones import list_rejections, record_rejection
from hookrun.journal.store.occurrences import list_occurrences
from hookrun.journal.store.retention import Sweep
from hookrun.journal.store.tasks import list_tasks
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import MIB
from hookrun.supervisor.clock import unix_ms
from support.deliveries import Rig, plugin, throws, until
from support.writes import Run

BOUNDS = {
    "lease": (30, 10 * MINUTE),
    "claim_batch": (1, 256),
    "workers": (1, 32),
    "attempts": (1, 32),
    "max_age": (HOUR, 30 * DAY),
    "base_delay": (0.1, MINUTE),
    "max_delay": (MINUTE, DAY),
    "retention": (DAY, 90 * DAY),
    "breaker_threshold": (1, 100),
    "breaker_window": (MINUTE, HOUR),
    "breaker_pause": (MINUTE, DAY),
    "plugin_active_rows": (1, 1000),
    "plugin_active_bytes": (2 * MIB, 64 * MIB),
    "active_rows": (1000, 10_000),
    "active_bytes": (64 * MIB, 512 * MIB),
    "plugin_receipt_rows": (1, 4000),
    "plugin_receipt_bytes": (MIB, 4 * MIB),
    "receipt_rows": (4000, 40_000),
    "receipt_bytes": (4 * MIB, 40 * MIB),
    "budget_bytes": (2 * MIB, 1024 * MIB),
    "core_reserve_bytes": (128 * MIB, 1150 * MIB),
}


@pytest.mark.parametrize("name", BOUNDS)
def test_each_setting_is_accepted_at_its_bounds_and_refused_just_past_them(name):
    least, most = BOUNDS[name]
    step = 1 if DeliveryPolicy.__annotations__[name].__origin__ is int else 0.001
    for value in (least, most):
        assert getattr(msgspec.convert({name: value}, DeliveryPolicy), name) == value
    for value in (least - step, most + step):
        with pytest.raises(msgspec.ValidationError, match=name):
            msgspec.convert({name: value}, DeliveryPolicy)


@pytest.mark.guarantee(id="H20", holds=False)
@pytest.mark.guarantee(id="H14", holds=False)
async def test_a_full_queue_leaves_a_loud_tombstone_and_the_task_still_ends(tmp_path):
    errors_only = plugin("b.errors", hooks=["onError"])
    async with Rig(tmp_path, "a.full", errors_only, plugin_active_rows=2) as rig:
        tasks = [
            await rig.finish(),
            await rig.finish(),
            await rig.finish(),
            await rig.finish("error"),
        ]
        assert [len(task.warnings) for task in tasks] == [0, 0, 1, 1]
        assert list_tasks(rig.store.db) == tasks
        assert "delivery.plugin_active_rows" in tasks[2].warnings[0].message
        assert [row.plugin_id for row in rig.rows()] == ["a.full", "a.full", "b.errors"]
        *_, third, fourth = list_occurrences(rig.store.db)
        assert {
            (each.hook, each.reason, each.day, each.count, each.first_occurrence_id)
            for each in list_rejections(rig.store.db)
        } == {
            ("afterComplete", "queue_capacity", "2027-01-15", 1, third.id),
            ("onError", "queue_capacity", "2027-01-15", 1, fourth.id),
        }
        [warning] = rig.summary().warnings
        assert (warning.code, warning.plugin_id) == ("plugin.post.admission_rejected", "a.full")
        await rig.drain()
        assert (await rig.finish()).warnings == []


@pytest.mark.parametrize(
    ("quota", "limit", "spare"),
    [
        ("active_rows", 3, 0),
        ("plugin_active_bytes", 3, 1),
        ("active_bytes", 3, 1),
        ("budget_bytes", 3, 1),
    ],
)
@pytest.mark.parametrize("short", [0, 1])
@pytest.mark.guarantee(id="H24", holds=True)
async def test_each_quota_admits_up_to_its_limit_exactly(tmp_path, quota, limit, spare, short):
    async with Rig(tmp_path / "measure", "a.one") as rig:
        await rig.finish()
        [(size,)] = rig.read("SELECT length(payload) + 512 FROM deliveries")
    # Below the bounds of a setting, to keep the test small; only the cap checks its own.
    policy = {quota: limit * (size if spare else 1) - short}
    async with Rig(tmp_path / "home", "a.one") as rig:
        msgspec.structs.force_setattr(rig.policy, quota, policy[quota])
        *_, last = await rig.finish_many(4)
        assert (len(rig.rows()), rig.summary().rejected) == (limit - short, 1 + short)
        assert f"delivery.{quota}" in last.warnings[0].message


@pytest.mark.guarantee(id="H24", holds=False)
async def test_deliveries_never_use_the_core_reserve(tmp_path):
    async with Rig(tmp_path, "a.one", "b.two", capacity_bytes=130 * MIB) as rig:
        tasks = await rig.finish_many(25, category="x" * 60_000)
        summary = rig.summary()
        assert 2 * MIB - 62_000 < summary.active_bytes <= 2 * MIB
        assert summary.pending + summary.rejected == 50
        assert "delivery.capacity_bytes" in tasks[-1].warnings[0].message
        assert len(list_tasks(rig.store.db)) == len(list_occurrences(rig.store.db)) == 25


async def test_arguments_kept_for_replay_count_toward_the_hard_cap(tmp_path):
    async with Rig(
        tmp_path, "a.one", budget_bytes=2 * MIB, attempts=1, breaker_threshold=99
    ) as rig:
        rig.script["a.one"] = throws
        args = b'"%s"' % (b"x" * 250_000)
        for _ in range(7):
            await rig.enqueue("a.one", args)
            await rig.drain()
        with pytest.raises(HookError, match="budget_bytes") as raised:
            await rig.enqueue("a.one", args)
        assert raised.value.retryable
        del rig.script["a.one"]
        while (await rig.replay()).ids:
            await rig.drain()
        assert rig.states() == [("delivered", 1)] * 7
        assert rig.read("SELECT count(body) FROM occurrences") == [(0,)]
        await rig.enqueue("a.one", args)


async def test_a_receipt_is_compacted_to_at_most_a_kibibyte(tmp_path):
    async def rant():
        raise HookError("c" * 999, "映" * 9999)

    async with Rig(tmp_path, "a.loud", "b.fine", attempts=1) as rig:
        rig.script["a.loud"] = rant
        await rig.finish(category="x" * 60_000)
        await rig.drain()
        assert rig.ledger() == [("a.loud", 0, 1, 1024, 0), ("b.fine", 0, 1, 512, 0)]
        assert rig.read("SELECT count(payload) FROM deliveries") == [(0,)]


@pytest.mark.guarantee(id="H24", holds=True)
@pytest.mark.parametrize(
    ("policy", "kept"),
    [
        ({"plugin_receipt_rows": 2}, 2),
        ({"plugin_receipt_bytes": 3 * 512}, 3),
        ({"receipt_rows": 2}, 1),
        ({"receipt_bytes": 7 * 512 - 1}, 3),
    ],
)
async def test_the_oldest_receipts_roll_up_when_their_room_is_needed(tmp_path, policy, kept):
    async with Rig(tmp_path, "a.one", "b.two", **policy) as rig:
        tasks = []
        for _ in range(5):
            tasks += [await rig.finish()] * 2
            await rig.drain()
            rig.clock.advance(1)
        assert [row.task_id for row in rig.rows()] == [task.id for task in tasks[-2 * kept :]]
        assert (rig.summary().delivered, rig.summary().attempts) == (10, 10)
        assert rig.ledger() == rig.recount()


async def test_a_wrong_ledger_is_reconciled_at_start_up(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.finish_many(3)
        await rig.sql("UPDATE delivery_ledger SET plugin_id = 'z.gone', row_count = 1000")
        await rig.crash()
        assert (await rig.drain()).delivered == 3
        assert rig.ledger() == rig.recount() == [("a.one", 0, 3, 1536, 0)]


async def reject(rig, rejections):
    def write(db):
        for number, (plugin_id, hook, day) in enumerate(rejections):
            record_rejection(db, plugin_id, hook, f"{number:05}", day * DAY * 1000)

    await rig.store.writer.write(Run(write))
    return list_rejections(rig.store.db)


async def test_old_days_merge_into_one_roll_up(tmp_path):
    async with Rig(tmp_path) as rig:
        hooks = ("afterComplete", "onError", "onError")
        roll_up, *days = await reject(rig, [("a.one", h, day) for day in range(20) for h in hooks])
        assert (len(days), sum(each.count for each in days)) == (32, 48)
        assert (roll_up.plugin_id, roll_up.day, roll_up.count) == ("a.one", None, 12)
        assert (roll_up.first_occurrence_id, roll_up.last_occurrence_id) == ("00000", "00011")
        assert (roll_up.first_at, roll_up.last_at) == (0, 3 * DAY * 1000)


async def test_buckets_past_the_global_limit_merge_into_the_overflow(tmp_path):
    async with Rig(tmp_path) as rig:
        await rig.sql(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
               INSERT INTO delivery_tombstones
               SELECT 'old.p' || i, 'queue_capacity', '1970-01-01', 'onError', 1, '', '', i, i
               FROM n""",
            delivery_tombstones.BUCKETS - 1,
        )
        assert len(await reject(rig, [("new.a", "onError", 1)])) == 8192
        buckets = await reject(rig, [(f"new.{name}", "onError", 1) for name in "bcd"])
        [overflow] = [each for each in buckets if each.plugin_id is None]
        assert (len(buckets), overflow.count, overflow.last_at) == (8193, 3, 3)
        assert rig.summary().rejected == 8195


def stored(rig):
    tables = ("deliveries", "occurrences", "tasks")
    return [rig.read(f"SELECT count(*) FROM {table}")[0][0] for table in tables]


async def test_retention_prunes_on_its_own_and_keeps_the_totals(tmp_path):
    async with Rig(tmp_path, "a.one") as rig:
        await rig.service.start()
        await rig.finish_many(2)
        await rig.enqueue("a.one", key="once")
        await rig.drain()
        await rig.sql(
            """INSERT INTO invocations VALUES (1, 'i', 'a.one', '1', 'onError', NULL, NULL, NULL,
               0, ?, 'ok', NULL, 0, 0, 0, 0, 0, 0, 0, 0, '')""",
            unix_ms(rig.clock),
        )
        rig.clock.advance(14 * DAY + 1)
        await until(lambda: rig.read("SELECT * FROM invocations") == [])
        assert stored(rig) == [3, 3, 2]
        rig.clock.advance(16 * DAY)
        await until(lambda: stored(rig) == [0, 2, 2])
        rig.clock.advance(60 * DAY)
        await until(lambda: stored(rig) == [0, 0, 0])
        assert (rig.summary().delivered, rig.ledger()) == (3, [])


async def test_what_a_delivery_or_dead_letter_refers_to_outlives_its_retention(tmp_path):
    policy = {"task_retention": DAY, "occurrence_retention": DAY, "attempts": 1}
    async with Rig(tmp_path, plugin("a.one", hooks=["onError"]), **policy) as rig:
        rig.script["a.one"] = throws
        await rig.finish_many(5)
        await rig.finish("error")
        await rig.drain()
        await rig.service.close(0)
        await rig.finish("error")
        later = unix_ms(rig.clock) + 2 * DAY * 1000
        sweeps = 1
        while await rig.store.writer.write(Sweep(later, rig.policy, limit=2)) <= later:
            sweeps += 1
        assert sweeps > 2, "each sweep is bounded"
        assert rig.states() == [("attempts_exhausted", 1), ("pending", 0)]
        assert stored(rig) == [2, 2, 2]


async def test_a_receipt_keeps_no_permission_that_unlocks_nothing(tmp_path):
    verbose = plugin("a.one", permissions=frozenset({"http", "x" * 64}))
    async with Rig(tmp_path, verbose) as rig:
        await rig.finish()
        await rig.drain()
        assert rig.read("SELECT status, permissions FROM deliveries") == [("delivered", "http")]

"""Any history of endings, faults, policy changes and crashes keeps the books exact."""

import asyncio
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from hookrun.journal.store.delivery_policy import DAY, HOUR, MINUTE
from hookrun.journal.store.tasks import RemoveTask, get_task
from hookrun.protocol.errors import HookError
from support.deliveries import Rig, plugin, refused, throws
from support.writes import raising

NAMES = ["a.one", "b.two", "c.three"]
plugins = st.sampled_from(NAMES)
POLICY = {
    "attempts": 3,
    "workers": 2,
    "breaker_threshold": 3,
    "plugin_active_rows": 4,
    "plugin_receipt_rows": 5,
    "task_retention": DAY,
    "occurrence_retention": DAY,
}
CHANGES = {
    None: {},
    "disabled": {"enabled": False},
    "quarantined": {"quarantined": True},
    "permission_revoked": {"permissions": frozenset()},
    "superseded": {},
    "uninstalled": None,
}


class Deliveries(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.runner = asyncio.Runner()
        self.rig = Rig(self.folder, *NAMES, **POLICY)
        self.versions = dict.fromkeys(NAMES, 1)
        # What the model says each plugin is owed, and which of them can be owed anything now.
        self.owed = Counter()
        self.running = set(NAMES)
        self.tasks = []
        self.unhang = asyncio.Event()
        self.run(self.rig.__aenter__())
        self.run(self.rig.service.start())

    def run(self, work):
        return self.runner.run(work)

    def try_to(self, work):
        """None if an injected storage fault refused it."""
        try:
            return self.run(work)
        except HookError as error:
            if error.code not in ("host.storage_unavailable", "plugin.post.admission_rejected"):
                raise
        return None

    @rule(status=st.sampled_from(["completed", "error"]), count=st.integers(1, 4))
    def end_tasks(self, status, count):
        for _ in range(count):
            if task := self.try_to(self.rig.finish(status)):
                assert get_task(self.rig.store.db, task.id) == task
                self.tasks.append(task.id)
                self.owed.update(self.running)

    @rule(name=plugins)
    def enqueue(self, name):
        if name in self.running and self.try_to(self.rig.enqueue(name)):
            self.owed[name] += 1

    @rule(name=plugins, act=st.sampled_from(["works", "throws", "hangs", "finds no room"]))
    def behave(self, name, act):
        self.rig.script[name] = {
            "works": None,
            "throws": throws,
            "hangs": self.unhang.wait,
            "finds no room": refused("host.queue_full"),
        }[act]

    @rule(seconds=st.sampled_from([1, 5, 3 * MINUTE, HOUR, 2 * DAY, 31 * DAY]))
    def wait(self, seconds):
        self.rig.clock.advance(seconds)
        self.try_to(self.rig.sql("SELECT 1"))

    @rule(name=plugins, reason=st.sampled_from(list(CHANGES)))
    def change_policy(self, name, reason):
        upgrade = reason == "superseded"
        version = f"{self.versions[name] + upgrade}.0.0"
        new = None if CHANGES[reason] is None else plugin(name, version, **CHANGES[reason])
        before = self.rig.plugins.get(name)
        self.try_to(self.rig.change(name, new, reason))
        if self.rig.plugins.get(name) is not before:
            self.versions[name] += upgrade
            self.running = self.running - {name} | ({name} if new and new.runnable else set())

    @rule(upgrade=st.booleans())
    def replay(self, upgrade):
        before = {row.id for row in self.rig.rows()}
        if replayed := self.try_to(self.rig.replay(upgrade=upgrade)):
            # A replay onto another version is a new delivery. Its row may be pruned at once.
            self.new_deliveries += len(set(replayed.ids) - before)

    new_deliveries = 0

    @rule()
    def remove_a_task(self):
        if self.tasks:
            self.try_to(self.rig.store.writer.write(RemoveTask(self.tasks.pop(0))))

    @rule()
    def fail_the_next_commit(self):
        self.rig.effects.before = raising(OSError("input/output error"))

    @rule()
    def crash(self):
        self.run(self.rig.crash())
        self.try_to(self.rig.service.start())

    @invariant()
    def the_books_are_exact(self):
        # One read transaction: the writer may be committing meanwhile.
        db = self.rig.store.db
        db.execute("BEGIN")
        try:
            summary, ledger, recount = self.rig.summary(), self.rig.ledger(), self.rig.recount()
            assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        finally:
            db.execute("ROLLBACK")
        assert ledger == recount
        for _, active, rows, *_ in ledger:
            assert rows <= POLICY["plugin_active_rows" if active else "plugin_receipt_rows"]
        accounted = Counter()
        for each in summary.plugins:
            ended = each.delivered + each.dead_lettered + each.rejected
            accounted[each.plugin_id] = each.pending + each.delivering + ended
        assert not self.owed - accounted
        assert (accounted - self.owed).total() == self.new_deliveries

    def teardown(self):
        try:
            self.run(self.settle())
            self.the_books_are_exact()
        finally:
            self.run(self.rig.__aexit__())
            self.runner.close()
            shutil.rmtree(self.folder)

    async def settle(self):
        rig = self.rig
        rig.script.clear()
        rig.effects.before = None
        self.unhang.set()
        with suppress(HookError):
            # A commit that was already failing may still be reported.
            await rig.drain()
        assert (await rig.drain(after=HOUR)).remaining == 0
        events = [call.content for call in rig.calls if call.subject != f"{call.plugin_id}.run"]
        first = {}
        assert all(first.setdefault(event.delivery.id, event) == event for event in events)
        for row in rig.rows(status="delivered"):
            assert row.hook == "command" or row.id in first


TestDeliveries = Deliveries.TestCase
TestDeliveries.settings = settings(max_examples=25, stateful_step_count=40)

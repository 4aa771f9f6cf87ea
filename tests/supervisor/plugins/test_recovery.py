"""The recovery cycle, on the real tables and files of a home that died during an upgrade."""

import asyncio
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.installations import BeginInstallation, PackageLock, QueueInstallation
from hookrun.journal.store.store import Store
from hookrun.journal.store.tenants import KeepTenant
from hookrun.protocol.keys import tenant_prefix
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.home import Home
from hookrun.supervisor.logs.plugin_logs import NO_LOG
from hookrun.supervisor.plugins.installer import Installer
from hookrun.supervisor.plugins.package_files import PackageFiles, PackageStager
from hookrun.supervisor.plugins.recovery import recover_packages
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.runtime.registry import Wiring
from hookrun.supervisor.settings.tree import load_settings
from support.packages import ID, refusal, sql


class Rig:
    """A recoverer's parts. Tests wrap their methods."""

    def __init__(self, home, store):
        settings, effects = load_settings(home.settings_file), Effects()
        self.root = home.root
        self.repository = PluginRepository(
            home,
            store,
            Wiring(settings_of=settings.of_plugin, open_log=lambda _: NO_LOG),
            None,
            SystemClock(),
            settings,
        )
        self.staging = PackageStager(PackageFiles(home, effects, lambda _: True), settings.packages)
        self.installer = Installer(self.repository, self.staging, self.staging)
        self.published = []
        publish = self.staging.publish

        async def counted(lock):
            self.published.append(lock.plugin_id)
            await publish(lock)

        self.staging.publish = counted
        self.lock = PackageLock.decode(sql(self.root, "SELECT lock FROM installations")[0][0])

    def recover(self):
        return self.installer.recover(ID, self.lock.installation_id)

    def cycle(self, recover=None, pages=16, page_size=16):
        recover = recover or self.installer.recover
        return recover_packages(self.repository, recover, pages=pages, page_size=page_size)

    def installed(self):
        (found,) = sql(
            self.root,
            "SELECT state, p.version FROM installations JOIN plugins p ON p.id = plugin_id",
        )
        return found

    async def queue(self, *plugin_ids):
        """Installs that have no archive."""
        for plugin_id in plugin_ids:
            write = QueueInstallation(replace(self.lock, plugin_id=plugin_id), 0)
            await self.repository.store.writer.write(write)

    async def give_up(self, plugin_id, _):
        await self.repository.move(await self.repository.head(plugin_id), "failed")
        return "settled"


@pytest.fixture
def rigged(crash, home):
    @contextmanager
    def rigged(state):
        crash(state)
        store = Store.open(home)
        try:
            yield Rig(Home(home), store)
        finally:
            store.close()

    return rigged


def losing_its_response(call):
    async def lost(*arguments):
        await call(*arguments)
        raise ConnectionResetError

    return lost


@pytest.mark.parametrize(
    ("state", "publishes", "installed"),
    [
        ("queued", 1, ("active", "2.0.0")),
        ("staged", 1, ("active", "2.0.0")),
        ("activating", 0, ("failed", "1.0.0")),
        ("published", 0, ("active", "2.0.0")),
        ("active", 0, ("active", "2.0.0")),
    ],
)
async def test_the_state_found_decides_and_repeating_is_harmless(
    rigged, state, publishes, installed
):
    with rigged(state) as rig:
        assert [await rig.recover(), await rig.recover()] == ["settled"] * 2
        assert (len(rig.published), rig.installed()) == (publishes, installed)


async def test_a_lost_publish_response_is_inspected_and_never_published_again(rigged):
    with rigged("staged") as rig:
        rig.staging.publish = losing_its_response(rig.staging.publish)
        first = await rig.cycle()
        assert ([row.outcome for row in first.outcomes], first.safe_to_admit) == (["retry"], False)
        assert rig.installed() == ("activating", "1.0.0")
        assert (await rig.cycle()).safe_to_admit
        assert (rig.published, rig.installed()) == ([ID], ("active", "2.0.0"))


async def test_a_lost_commit_response_is_settled_by_rereading(rigged):
    with rigged("published") as rig:
        rig.repository.activate = losing_its_response(rig.repository.activate)
        assert (await rig.recover(), rig.installed()) == ("settled", ("active", "2.0.0"))


@pytest.mark.parametrize("state", ["queued", "staged"])
async def test_of_two_racing_recoverers_one_publishes_and_the_other_keeps_away(rigged, state):
    with rigged(state) as rig:
        stage, staged, publish = rig.staging.stage, rig.staging.staged, rig.staging.publish
        disk, both_staged, may_publish = asyncio.Lock(), asyncio.Barrier(2), asyncio.Event()

        async def stage_in_turn(lock):
            async with disk:
                await stage(lock)

        async def meet(lock):
            await both_staged.wait()
            return await staged(lock)

        async def publish_late(lock):
            await may_publish.wait()
            await publish(lock)

        rig.staging.stage, rig.staging.staged = stage_in_turn, meet
        rig.staging.publish = publish_late
        loser, winner = asyncio.as_completed([rig.recover(), rig.recover()])
        # Had the loser looked for the pointer now, it would have failed the install.
        assert await loser == "retry"
        may_publish.set()
        assert await winner == "settled"
        assert (rig.published, rig.installed()) == ([ID], ("active", "2.0.0"))


async def test_an_installation_that_is_gone_or_replaced_is_superseded(rigged, home):
    with rigged("staged") as rig:
        assert await rig.installer.recover(ID, "an-earlier-one") == "superseded"
        staged = rig.staging.staged

        async def replaced_meanwhile(lock):
            sql(home, "UPDATE installations SET id = 'other', mutation_id = 'other:staged'")
            return await staged(lock)

        rig.staging.staged = replaced_meanwhile
        assert (await rig.recover(), rig.published) == ("superseded", [])


async def test_a_conflict_with_nothing_changed_needs_a_person_and_an_outage_does_not(rigged):
    async def conflict(*_):
        return "conflict"

    with rigged("staged") as rig:
        rig.repository.move = conflict
        assert await rig.recover() == "manual_required"
        rig.repository.head = losing_its_response(rig.repository.head)
        assert await rig.recover() == "retry"


async def test_work_inserted_behind_the_cursor_keeps_the_gate_shut(rigged):
    with rigged("active") as rig:
        await rig.queue("b.b", "c.c", "d.d")

        async def recover(plugin_id, installation_id):
            if plugin_id == "d.d":
                await rig.queue("a.a")
            return await rig.give_up(plugin_id, installation_id)

        found = await rig.cycle(recover, page_size=2)
        assert [row.plugin_id for row in found.outcomes] == ["b.b", "c.c", "d.d"]
        assert (found.truncated, found.remaining, found.safe_to_admit) == (False, "a.a", False)
        assert found.as_exception().plugin_id == "a.a"


async def test_a_cycle_stops_at_its_bound_and_the_next_goes_on(rigged):
    with rigged("active") as rig:
        await rig.queue(*(f"a.p{number}" for number in range(8)))
        first = await rig.cycle(rig.give_up, pages=2, page_size=2)
        assert (len(first.outcomes), first.truncated, first.safe_to_admit) == (4, True, False)
        second = await rig.cycle(rig.give_up, pages=2, page_size=2)
        assert (len(second.outcomes), second.truncated, second.safe_to_admit) == (4, False, True)


def row(plugin_id, **fields):
    return {"plugin_id": plugin_id, "installation_id": "1", "state": "queued"} | fields


def page(*rows, **fields):
    return {"rows": list(rows), "truncated": False, "cursor": None} | fields


A, B, C = row("b.a"), row("b.b"), row("b.c")
MALFORMED = {
    "not a page": [A],
    "a missing field": {"rows": [A]},
    "an unknown field": page(A, total=1),
    "an unknown field in a row": page(A, B | {"lock": ""}),
    "too many rows": page(A, B, C),
    "a settled row": page(A, B | {"state": "active"}),
    "an id that is a path": page(A, row("c/../d.e")),
    "rows out of order": page(B, A),
    "a repeated row": page(A, A),
    "a row at the last cursor": page(row("a.a"), A),
    "a cursor without truncation": page(A, cursor=("b.a", "1")),
    "truncation without a cursor": page(A, truncated=True),
    "a cursor that is not the last row": page(A, B, truncated=True, cursor=("b.a", "1")),
    "a cursor on an empty page": page(truncated=True, cursor=("b.a", "1")),
}


@pytest.mark.parametrize("kind", MALFORMED)
async def test_a_malformed_page_fails_whole(kind):
    pages = iter([page(row("a.a"), truncated=True, cursor=("a.a", "1")), MALFORMED[kind]])
    recovered = []

    class Repository:
        async def page(self, after, size):
            return next(pages)

    async def recover(plugin_id, installation_id):
        recovered.append(plugin_id)
        return "settled"

    error = await refusal(recover_packages(Repository(), recover, pages=16, page_size=2))
    assert (error.code, recovered) == ("host.packages_need_recovery", ["a.a"])


@pytest.mark.parametrize("is_stored", [True, False])
async def test_a_warning_names_the_tenant_and_never_its_key(rigged, caplog, is_stored):
    with rigged("queued") as rig:
        lock, write = replace(rig.lock, tenant=tenant_prefix("shop")), rig.repository.store.writer
        if is_stored:
            await write.write(BeginInstallation(lock, KeepTenant("shop", 0)))
        await write.write(QueueInstallation(replace(lock, generation=0), 0))
        await rig.installer.recover(lock.key, lock.installation_id)
    whose = "the tenant 'shop'" if is_stored else "a named tenant"
    assert f"The install of {ID} of {whose} is unfinished" in caplog.text

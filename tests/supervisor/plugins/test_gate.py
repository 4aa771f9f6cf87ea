"""Starting on a home with an unfinished install, and mending one that cannot start."""

from contextlib import asynccontextmanager

import pytest

from hookrun.supervisor import Supervisor, connect
from hookrun.supervisor.api.purpose import Purpose
from hookrun.supervisor.api.supervisor import Owner
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.home import Home
from support.packages import ID, package_folders, refusal, running, sql

SHUT = "host.packages_need_recovery"


@asynccontextmanager
async def repairing(home):
    owner = Owner(Home(home), {"lock_timeout": 0}, {}, listen=True, purpose=Purpose.REPAIR)
    await owner.start()
    try:
        yield Api(owner)
    finally:
        await owner.close()


def overwriting(pattern):
    def damage(home):
        for path in home.glob(f"packages/{ID}/{pattern}"):
            if "1.0.0" not in path.read_text("latin-1"):
                path.unlink()
                path.write_text("damaged")

    return damage


def updating(change):
    return lambda home: sql(home, f"UPDATE installations SET {change}")


@pytest.mark.parametrize(
    ("state", "version", "granted"), [("queued", "2.0.0", ["notify"]), ("activating", "1.0.0", [])]
)
async def test_a_start_settles_the_install_without_its_source_or_a_new_approval(
    crash, home, state, version, granted
):
    crash(state)
    async with Supervisor(home) as host:
        plugin = await host.plugins.get(ID)
        assert (await running(host), plugin.granted) == (version, granted)
    assert package_folders(home) == {plugin.digest, "published"}


async def test_a_grant_withheld_while_the_install_lay_unfinished_stays_withheld(crash, home):
    crash("staged")
    sql(home, "UPDATE plugins SET generation = generation + 1")
    async with Supervisor(home) as host:
        plugin = await host.plugins.get(ID)
    assert (plugin.version, plugin.granted) == ("2.0.0", [])


async def test_an_unavailable_archive_stays_queued_and_shuts_the_gate(crash, home, tmp_path):
    crash("queued")
    (archive,) = home.glob("packages/*/*.moext")
    away = archive.rename(tmp_path / "away")
    error = await refusal(Supervisor(home).start())
    assert (error.code, error.plugin_id, error.retryable) == (SHUT, ID, True)
    assert "hookctl recover" in error.message

    async with repairing(home) as host:
        assert [each.state for each in (await host.status()).unfinished_installs] == ["queued"]
        # With no plugin loaded, a task that ended would lose its deliveries.
        assert (await refusal(host.fail("t", save_dir=tmp_path))).code == SHUT
        assert (await refusal(connect(home).status())).code == "host.not_running"
        assert not (await host.plugins.recover()).safe_to_admit
        away.rename(archive)
        assert (await host.plugins.recover()).safe_to_admit
    async with Supervisor(home) as host:
        assert await running(host) == "2.0.0"


BAD_EVIDENCE = {
    "a widened lock": ("queued", updating("""lock = json_set(lock, '$.grants[#]', 'http')""")),
    "a malformed lock": ("staged", updating("lock = '{'")),
    "another installation's lock": ("published", updating("id = 'other'")),
    "another archive": ("queued", overwriting("*.moext")),
    "a key that is no longer trusted": ("queued", lambda home: (home / "hookrun.toml").unlink()),
    "altered files": ("staged", overwriting("*/dist/plugin.js")),
    "a malformed pointer": ("published", overwriting("published")),
}


@pytest.mark.parametrize("kind", BAD_EVIDENCE)
async def test_bad_evidence_shuts_the_gate_until_the_install_is_abandoned(crash, home, kind):
    state, damage = BAD_EVIDENCE[kind]
    crash(state)
    damage(home)
    error = await refusal(Supervisor(home).start())
    assert (error.code, error.retryable) == (SHUT, False)
    assert [row["outcome"] for row in error.details["outcomes"]] == ["manual_required"]
    assert f"`hookctl plugins abandon {ID}`" in error.message
    async with repairing(home) as host:
        assert [await host.plugins.abandon(ID), await host.plugins.abandon(ID)] == [True, False]
    async with Supervisor(home) as host:
        plugin = await host.plugins.get(ID)
    assert (plugin.version, package_folders(home)) == ("1.0.0", {plugin.digest, "published"})


@pytest.mark.parametrize(
    ("state", "damage"),
    [
        ("staged", "UPDATE installations SET lock = ''"),
        ("published", "UPDATE plugins SET lock = '[]'"),
        ("active", "UPDATE plugins SET lock = json_set(lock, '$.manifest', '{}')"),
        ("active", "UPDATE plugins SET lock = json_set(lock, '$.digest', '../..')"),
        ("active", "UPDATE plugins SET granted = 'all'"),
        ("active", "INSERT INTO plugin_config SELECT id, 'key', '{', 0 FROM plugins"),
    ],
)
async def test_uninstalling_mends_any_damaged_record(crash, home, state, damage):
    crash(state)
    sql(home, damage)
    error = await refusal(Supervisor(home).start())
    expected = "host.storage_corrupt" if state == "active" else SHUT
    assert (error.code, error.plugin_id) == (expected, ID)
    async with repairing(home) as host:
        await host.plugins.uninstall(ID)
    async with Supervisor(home) as host:
        assert await host.plugins.list() == []
    assert package_folders(home) == set()

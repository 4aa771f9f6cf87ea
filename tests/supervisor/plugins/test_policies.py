import asyncio

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import HookError, Supervisor
from support.packages import ID, refusal, release, running, sql
from support.writes import Gate

ASKS = {"permissions": ["notify"], "optionalPermissions": ["storage"]}


async def answer(host):
    try:
        return await running(host)
    except HookError:
        return None


async def test_each_way_of_stopping_a_plugin_is_lifted_only_by_its_own_undoing(home, tmp_path):
    async with Supervisor(home) as host:
        plugins = host.plugins
        installed = await plugins.install(release(tmp_path, **ASKS), approve=True)
        assert await plugins.enable(ID) == installed
        for stop, undo in [
            (lambda: plugins.disable(ID), lambda: plugins.enable(ID)),
            (lambda: plugins.quarantine(ID), lambda: plugins.release(ID)),
            (lambda: plugins.revoke(ID, "notify"), lambda: plugins.grant(ID, "notify")),
        ]:
            stopped = await stop()
            assert await answer(host) is None
            assert (await undo()).generation > stopped.generation
            assert await answer(host) == "1.0.0"
        assert (await refusal(plugins.grant(ID, "http"))).code == "plugin.grants.unknown_permission"
        await plugins.quarantine(ID, "leaks")
        await plugins.disable(ID)
        await plugins.install(release(tmp_path, "2.0.0", **ASKS), approve=True)
    async with Supervisor(home) as host:
        assert await host.plugins.list(enabled=True) == []
        assert (await host.plugins.enable(ID)).quarantine_reason == "leaks"
        assert await answer(host) is None


async def test_a_plugin_that_the_host_version_has_left_behind_is_listed_but_not_run(home, tmp_path):
    async with Supervisor(home) as host:
        await host.plugins.install(release(tmp_path), approve=True)
    async with Supervisor(home, settings={"packages": {"motrix_version": "3.0.0"}}) as host:
        assert (await host.plugins.get(ID)).problem.code == "plugin.manifest.engine_version_too_old"
        assert await answer(host) is None


async def test_an_id_that_names_nothing_is_a_coded_error_everywhere(home):
    async with Supervisor(home) as host:
        plugins = host.plugins
        for name in "acme.absent", "../logs", "", "\udcff":
            for call in plugins.get, plugins.disable, plugins.uninstall, plugins.configure:
                assert (await refusal(call(name))).code == "host.unknown_plugin"
            assert (await plugins.abandon(name), await plugins.list(after=name)) == (False, [])


class HeldChange(Effects):
    """Stops at `gate` before committing a change to a plugin, and lets other commits by."""

    gate = None
    _standing = ()

    def commit(self, connection):
        query = """SELECT id, generation || '' FROM plugins
                   UNION SELECT id, state FROM installations ORDER BY 1"""
        before, self._standing = self._standing, tuple(connection.execute(query))
        if self.gate and self._standing != before:
            self.gate()
        super().commit(connection)


CHANGES = {
    "disable": (lambda plugins, _: plugins.disable(ID), None),
    "revoke": (lambda plugins, _: plugins.revoke(ID, "notify"), None),
    "uninstall": (lambda plugins, _: plugins.uninstall(ID), None),
    "upgrade": (lambda plugins, at: plugins.install(release(at, "2.0.0", **ASKS)), "2.0.0"),
}


@pytest.mark.parametrize("kind", CHANGES)
async def test_a_change_whose_caller_is_cancelled_still_takes_effect(home, tmp_path, kind):
    change, expected = CHANGES[kind]
    effects, gate = HeldChange(), Gate()
    async with Supervisor(home, effects=effects) as host:
        await host.plugins.install(release(tmp_path, **ASKS), approve=True)
        effects.gate = gate
        caller = asyncio.create_task(change(host.plugins, tmp_path))
        await gate.reached()
        waiting = asyncio.create_task(host.plugins.quarantine(ID))
        await asyncio.sleep(0)
        for task in caller, waiting:
            task.cancel()
        await asyncio.wait([caller, waiting])
        gate.open()
        await host.plugins.abandon(ID)  # Changes take turns, so this one waits for the first.
        assert await answer(host) == expected
        assert not any(plugin.quarantined for plugin in await host.plugins.list())


async def test_closing_waits_for_a_change_whose_caller_has_gone(home, tmp_path):
    effects, gate = HeldChange(), Gate()
    async with Supervisor(home, effects=effects) as host:
        effects.gate = gate
        caller = asyncio.create_task(host.plugins.install(release(tmp_path), approve=True))
        await gate.reached()
        caller.cancel()
        gate.open()
    assert sql(home, "SELECT state FROM installations") == [("active",)]


async def test_a_plugin_can_have_the_application_uninstall_it(home, tmp_path):
    source = f"commands.register('{ID}.leave', () => commands.execute('app.test.remove'));"
    folder = release(
        tmp_path, source=source, commands=["leave"], invokesCommands=["app.test.remove"]
    )

    async def remove(_):
        await host.plugins.uninstall(ID)

    async with Supervisor(home, commands={"app.test.remove": remove}) as host:
        await host.plugins.install(folder, approve=True)
        await refusal(host.call(f"{ID}.leave"))
    assert sql(home, "SELECT id FROM plugins UNION SELECT plugin_id FROM plugin_removals") == []

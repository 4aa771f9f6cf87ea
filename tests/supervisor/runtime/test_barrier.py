import asyncio

import pytest

from support.stage import failure, id_of, open_stage, turns, until
from support.workers import is_running

A = id_of("a")
ON_DEACTIVATE = "lifecycle.onDeactivate(() => mark('bye'));"
OPTIONAL = {"optionalPermissions": ["http"]}
STALE = "plugin.runtime.permission_generation_stale"
GONE = "plugin.command.not_available"


@pytest.mark.guarantee(id="H21", holds=True)
async def test_every_change_aborts_the_old_generation_before_the_new_one_runs(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        plugins = stage.host.plugins

        def upgrade():
            return stage.add("a", f"{ON_DEACTIVATE} state.v = 2;", version="2.0.0", **OPTIONAL)

        def narrow():
            hosts = f'[plugins."{A}"]\nhosts = ["https://example.org/*"]'
            (tmp_path / "home" / "hookrun.toml").write_text(hosts)
            return stage.host.reload()

        await stage.add("a", f"{ON_DEACTIVATE} state.v = 1;", **OPTIONAL)
        # The change, whether the old worker may run onDeactivate, and what a call behind it gets.
        for change, deactivates, afterwards, undo in [
            (lambda: plugins.grant(A, "http"), True, [1, True], None),
            (lambda: plugins.revoke(A, "http"), False, [1, False], None),
            (lambda: plugins.disable(A), True, GONE, plugins.enable),
            (lambda: plugins.quarantine(A), False, GONE, plugins.release),
            (narrow, False, [1, False], None),
            (upgrade, True, [2, False], None),
            (lambda: plugins.uninstall(A), False, GONE, None),
        ]:
            running = await stage.reach("a", "gate('here')")
            behind = stage.run("a", "[state.v, http.available]")
            await stage.queued("a")
            pid = await stage.pid("a")
            stage.marks.clear()
            stage.cancelled.clear()

            await change()
            assert (is_running(pid), stage.cancelled) == (False, ["here"])
            assert stage.marks == ["bye"] * deactivates
            assert (await failure(running)).code == STALE
            got = (await failure(behind)).code if afterwards == GONE else await behind
            assert got == afterwards
            if undo:
                await undo(A)


@pytest.mark.guarantee(id="H21", holds=False)
async def test_a_guest_that_holds_up_a_revocation_gains_nothing_by_it(tmp_path, clock):
    async with open_stage(tmp_path, clock, "b") as stage:
        await stage.add("a", role="enrich", **OPTIONAL)
        await stage.host.plugins.grant(A, "http")
        stubborn = stage.resolve(
            a="ctx.update({connections: 9}); gate('here').catch(() => { mark('late'); for (;;); })"
        )
        await stage.reached("here")
        revoking = asyncio.ensure_future(stage.host.plugins.revoke(A, "http"))
        while not stage.cancelled:
            await turns()

        newcomer = stage.resolve(a="ctx.update({connections: http.available ? 1 : 2})")
        assert await stage.run("b", "codeOf(ask('a', `mark('late')`))") == GONE
        assert (revoking.done(), newcomer.done()) == (False, False)

        await stage.wait(1)
        await revoking
        request = await stubborn
        assert (request.connections, request.warnings[0].code) == (None, STALE)
        assert ((await newcomer).connections, stage.marks) == (2, ["here"])


@pytest.mark.guarantee(id="H1", holds=False)
async def test_having_been_active_makes_no_candidate_of_a_disabled_plugin(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await stage.add("a", role="enrich")
        await stage.add("b", role="enrich")
        await stage.run("b")
        call = stage.resolve(a="gate('here')", b="mark('asked')")
        await stage.reached("here")
        await stage.host.plugins.disable(id_of("b"))
        stage.open("here")
        assert ((await call).warnings, stage.marks) == ([], ["here"])


async def test_an_applications_command_may_disable_the_plugin_that_called_it(tmp_path, clock):
    async def expel(_):
        await stage.host.plugins.disable(A)

    async with open_stage(tmp_path, clock, commands={"app.test.expel": expel}) as stage:
        await stage.add("a", invokes=["app.test.expel"])
        assert (await failure(stage.run("a", "commands.execute('app.test.expel')"))).code == STALE
        assert (await failure(stage.run("a"))).code == GONE


async def test_a_cancelled_reload_still_narrows_every_plugin(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        for name in "ab":
            await stage.add(name, permissions=["http"], hostPermissions=["http://127.0.0.1/*"])
            await stage.run(name)
        # It outlasts its abort, which holds the reload at the first of the two barriers.
        stubborn = "gate('here').catch(() => new Promise(() => {}))"
        call = await stage.reach("a", stubborn)
        tables = (f'[plugins."{id_of(name)}"]\nhosts = []\n' for name in "ab")
        (tmp_path / "home" / "hookrun.toml").write_text("".join(tables))
        reloading = asyncio.ensure_future(stage.host.reload())

        async def aborted():
            return stage.cancelled

        await until(aborted)
        reloading.cancel()
        await stage.wait(1)
        await failure(call)
        assert (await stage.host.reload()).applied == []
        assert await stage.workers() == {}

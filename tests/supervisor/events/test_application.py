"""What an application builds on: queued commands, occurrences, and watching outcomes."""

import asyncio

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError, Supervisor, connect
from support.clock import ManualClock
from support.plugins import write_plugin
from support.sdk import scripted
from support.subscribers import World, complete, states, subscriber

MAILER = """commands.register("acme.mail.send", async (args) => {
  if (!(await commands.execute("app.smtp.send", args))) throw new Error("greylisted");
});"""
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}


def mailer(parent):
    commands = [{"id": "send", "argsSchema": SCHEMA}]
    return write_plugin(
        parent, "acme.mail", MAILER, commands=commands, invokesCommands=["app.smtp.send"]
    )


async def test_a_queued_command_outlives_a_restart_and_its_key_makes_it_one(tmp_path, clock):
    sent, letter = [], {"to": "zoë@example.org"}

    def supervisor(accepts):
        commands = {"app.smtp.send": lambda args: sent.append(args) or accepts}
        return Supervisor(tmp_path / "home", clock=clock, commands=commands)

    async with supervisor(accepts=False) as host:
        await host.plugins.install(mailer(tmp_path), approve=True)
        queued = await asyncio.gather(
            *(host.deliveries.enqueue("acme.mail.send", letter, key="order-1") for _ in range(3))
        )
        await host.deliveries.drain()
        [row] = await host.deliveries.list()
        assert {each.id for each in queued} == {row.id}
        assert (row.command_id, row.key, row.attempts) == ("acme.mail.send", "order-1", 1)
        assert "greylisted" in (await host.logs.list("acme.mail"))[-1].fields["error"]
    clock.advance(2)
    async with supervisor(accepts=True) as host:
        await host.deliveries.drain()
        again = await host.deliveries.enqueue("acme.mail.send", letter, key="order-1")
        assert (again.id, again.status, again.attempts) == (row.id, "delivered", 2)
        assert await host.occurrences.list() == []
        await host.plugins.disable("acme.mail")
        assert await host.deliveries.enqueue("acme.mail.send", letter, key="order-1") == again
    assert sent == [letter, letter]


@pytest.fixture(scope="module")
def mail_host(module_folder):
    folder = module_folder
    with BlockingSupervisor(folder / "home", clock=ManualClock()) as host:
        host.plugins.install(mailer(folder), approve=True)
        host.plugins.install(write_plugin(folder, "acme.off", ""), approve=True)
        host.plugins.disable("acme.off")
        yield host


@pytest.mark.parametrize(
    ("command_id", "args", "key", "complaint"),
    [
        ("acme.absent.send", {"to": "a"}, None, "not installed"),
        ("acme.off.send", {"to": "a"}, None, "enable it first"),
        ("acme.mail.snd", {"to": "a"}, None, "it has: acme.mail.send"),
        ("acme.mail.send", {"to": 1}, None, "args_invalid"),
        ("acme.mail.send", {"to": object()}, None, "cannot be JSON"),
        ("acme.mail.send", {"to": "a" * (4 << 20)}, None, "args_too_large"),
        ("acme.mail.send", {"to": "a"}, "", "`key`"),
        ("acme.mail.send", {"to": "a"}, "k" * 257, "`key`"),
        ("acme.mail.send", {"to": "a"}, "\udcff", "`key`"),
    ],
    ids=range(9),
)
def test_a_command_that_could_never_run_is_not_queued(mail_host, command_id, args, key, complaint):
    with pytest.raises(HookError, match=complaint):
        mail_host.deliveries.enqueue(command_id, args, key=key)
    assert mail_host.deliveries.list() == []


async def test_occurrences_catch_up_from_a_cursor_and_then_follow(tmp_path):
    async with Supervisor(tmp_path / "home") as host:
        await complete(host, tmp_path, "seen")
        [cursor] = await host.occurrences.list()
        await host.fail("missed", save_dir=tmp_path, code="NETWORK", message="reset")
        await host.tasks.remove("missed")
    async with Supervisor(tmp_path / "home") as host, asyncio.timeout(20):
        watching = host.occurrences.watch(after=cursor.id)
        missed = await anext(watching)
        assert (missed.task_id, missed.status, missed.error.code) == ("missed", "error", "NETWORK")
        following = asyncio.ensure_future(anext(watching))
        task = await complete(host, tmp_path, "live")
        live = await following
        assert (live.task_id, live.file_path) == ("live", task.file_path)
        assert await host.occurrences.list(after=cursor.id) == [missed, live]
        assert await host.occurrences.list(limit=1) == [cursor]
        with pytest.raises(HookError, match="`after`"):
            await host.occurrences.list(after="seen")
    assert [each async for each in watching] == [], "closing ends the watch"


async def test_outcomes_can_be_watched_from_another_connection(tmp_path, clock):
    world, home = World(), tmp_path / "home"
    world.down.add("acme.hook")
    async with (
        Supervisor(
            home,
            settings={"delivery": {"attempts": 2}},
            commands=world.commands,
            clock=clock,
            listen=True,
        ) as host,
        connect(home) as client,
        asyncio.timeout(20),
    ):
        for plugin_id in ("acme.hook", "acme.other"):
            await host.plugins.install(subscriber(tmp_path, plugin_id), approve=True)
        watching = client.deliveries.watch(plugin_id="acme.hook", history=True)
        await complete(host, tmp_path, "t")
        seen = [await anext(watching)]
        clock.advance(2)
        seen.append(await anext(watching))
        world.down.clear()
        await client.deliveries.replay(seen[0].id)
        seen.append(await anext(watching))
        await watching.aclose()
    assert states(seen) == [("pending", 1), ("attempts_exhausted", 2), ("delivered", 1)]


async def queued_run(plugin, body):
    queued = await plugin.host.deliveries.enqueue(f"{plugin.id}.run", {"body": body})
    await plugin.host.deliveries.drain()
    return await plugin.host.deliveries.get(queued.id)


async def test_a_queued_command_is_not_run_again_for_the_sake_of_its_result(tmp_path, clock):
    async with scripted(tmp_path, host={"clock": clock}) as plugin:
        row = await queued_run(plugin, "return 'x'.repeat(300_000)")
    assert states([row]) == [("delivered", 1)]


async def test_a_deliverys_error_is_stored_without_credentials(tmp_path, clock):
    async with scripted(tmp_path, host={"clock": clock}) as plugin:
        row = await queued_run(plugin, "throw new Error('https://me:pw@h.test/?token=s3cr3t')")
    assert "https://h.test/?token=[redacted]" in str(row.to_dict())


async def test_a_grant_that_a_delivery_does_not_hold_is_not_shown_as_available(tmp_path, clock):
    options = {"permissions": ["storage"], "optionalPermissions": ["notify"]}
    async with scripted(tmp_path, host={"clock": clock}, **options) as plugin:
        await queued_run(
            plugin,
            """if ((await storage.set("tries", 0)).version === 1) throw new Error("not yet");
               log.info(`${storage.available} ${notify.available}`);""",
        )
        await plugin.host.plugins.grant(plugin.id, "notify")
        clock.advance(2)
        await plugin.host.deliveries.drain()
        assert [entry.message for entry in await plugin.logged()] == ["true false"]
        assert await plugin.value("notify.available") is True

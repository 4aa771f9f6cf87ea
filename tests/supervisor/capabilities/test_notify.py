import asyncio
import threading

import pytest

from hookrun.supervisor import HookError, Supervisor
from support.sdk import scripted

SHOW = "notify.show({ title: 'Done', body: 'a.bin' })"


def notifying(folder, source="", hooks=None, **host):
    return scripted(folder, source, permissions=["notify"], hooks=hooks, host=host)


async def test_without_a_notifier_it_goes_to_the_plugins_log(tmp_path):
    async with notifying(tmp_path) as plugin:
        await plugin.value("notify.show({ title: 'Low', body: 'space', icon: 'warning' })")
        (entry,) = await plugin.logged()
        assert (entry.level, entry.message) == ("warn", "notify.show")
        assert entry.fields == {"title": "Low", "text": "space"}


async def test_the_notifier_learns_who_spoke_even_if_the_guest_did_not_wait(tmp_path):
    shown = []
    source = """hooks.beforeCreate(() => {
      notify.show({ id: 'n', title: 'First', body: '<b>', icon: 'success', urgency: 'low' });
      notify.show({ title: 'Second', body: '' });
    });"""
    hooks = {"beforeCreate": "enrich"}
    async with notifying(tmp_path, source, hooks, notifier=shown.append) as plugin:
        task = await plugin.host.create(["https://example.com/a"], save_dir=tmp_path)
        assert await plugin.logged() == []
    who = {"plugin_id": plugin.id, "task_id": task.id}
    assert [notification.to_dict() for notification in shown] == [
        {**who, "id": "n", "title": "First", "body": "<b>", "icon": "success", "urgency": "low"},
        {**who, "id": None, "title": "Second", "body": "", "icon": None, "urgency": "normal"},
    ]


async def test_a_notifier_that_blocks_holds_up_only_its_caller(tmp_path):
    entered, release = threading.Event(), threading.Event()

    def notifier(notification):
        entered.set()
        release.wait(60)

    async with notifying(tmp_path, notifier=notifier) as plugin:
        other = await plugin.another("acme.other")
        showing = asyncio.create_task(plugin.refusal(SHOW))
        await asyncio.to_thread(entered.wait, 60)
        assert await other.value("(await crypto.hmac('sha1', 'k', '')).length") == 20
        assert not showing.done()
        release.set()
        assert await showing is None


async def test_a_notifier_that_never_returns_ends_with_the_invocation(tmp_path, clock):
    entered, ended = asyncio.Event(), asyncio.Event()

    async def notifier(notification):
        entered.set()
        try:
            await asyncio.Future()
        finally:
            ended.set()

    async with notifying(tmp_path, notifier=notifier, clock=clock) as plugin:
        showing = asyncio.create_task(plugin.value(SHOW))
        await entered.wait()
        while not showing.done():
            clock.advance(5)
            await asyncio.wait([showing], timeout=0.01)
        assert showing.exception().code == "plugin.hook.timeout"
        await ended.wait()


async def test_a_notifiers_error_is_a_rejection_that_tells_the_guest_nothing(tmp_path, caplog):
    def notifier(notification):
        raise OSError("smtp://user:hunter2@mail")

    async with notifying(tmp_path, notifier=notifier) as plugin:
        code, message = await plugin.value(f"{SHOW}.catch((error) => [error.code, error.message])")
        assert code == "host.notifier_failed"
        assert "hunter2" not in message
        assert "hunter2" in caplog.text


async def test_a_notifier_that_calls_the_same_plugin_is_refused_rather_than_stuck(tmp_path):
    codes = []

    async def notifier(notification):
        try:
            await plugin.value("1")
        except HookError as error:
            codes.append(error.code)

    async with notifying(tmp_path, notifier=notifier) as plugin:
        await plugin.value(SHOW)
    assert codes == ["plugin.runtime.reentrant_call"]


async def test_bad_arguments_never_reach_the_notifier(tmp_path):
    shown = []
    async with notifying(tmp_path, notifier=shown.append) as plugin:
        for options in ("", "{ title: 'a' }", "{ title: 'a', body: 'b', urgency: 'now' }"):
            assert await plugin.refusal(f"notify.show({options})") == "plugin.capability.bad_args"
    assert shown == []


async def test_a_notifier_must_be_a_function(tmp_path):
    with pytest.raises(HookError, match="notifier"):
        await Supervisor(tmp_path, notifier="desktop").start()

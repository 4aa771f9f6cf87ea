"""Every shell starts and stops its host in one order."""

import asyncio
import inspect
import pkgutil

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError, Supervisor
from support.hookctl import hookctl
from support.packages import sql

EVENTS = {
    "journal.store.store:Store.open": "open the database",
    "supervisor.runtime.runtime:Runtime.__init__": "build the runtime",
    "supervisor.plugins.service:Packages.recover": "recover packages",
    "supervisor.capabilities.secrets:Secrets.load": "load the secret key",
    "supervisor.plugins.service:Packages.discover": "discover plugins",
    "supervisor.downloads.tasks.service:Tasks.start": "recover finalize journals",
    "supervisor.events.service:DeliveryService.start": "schedule deliveries",
    "supervisor.runtime.runtime:Runtime.start": "start eager plugins",
    "supervisor.downloads.ingest.service:Ingest.start": "open the inbox",
    "supervisor.api.server:ControlServer.start": "listen",
    "supervisor.api.server:ControlServer.close": "stop listening",
    "supervisor.api.dispatch:Dispatcher.close": "stop admission and drain",
    "supervisor.downloads.tasks.service:Tasks.close": "finish tasks",
    "supervisor.plugins.service:Packages.close": "finish installs",
    "supervisor.events.service:DeliveryService.close": "settle delivery leases",
    "supervisor.runtime.runtime:Runtime.close": "stop the workers",
    "journal.store.store:Store.close": "close the database",
}
ORDER = list(EVENTS.values())


@pytest.fixture
def events(monkeypatch):
    """What was really called. A step that is awaited counts once it has ended."""
    seen = []

    def watched(step, event):
        def blocking(*arguments, **keywords):
            seen.append(event)
            return step(*arguments, **keywords)

        async def awaited(*arguments):
            result = await step(*arguments)
            seen.append(event)
            return result

        return awaited if inspect.iscoroutinefunction(step) else blocking

    for name, event in EVENTS.items():
        owner, _, method = f"hookrun.{name}".rpartition(".")
        owner = pkgutil.resolve_name(owner)
        monkeypatch.setattr(owner, method, watched(getattr(owner, method), event))
    return seen


def without(*left_out):
    return [event for event in ORDER if event not in left_out]


@pytest.mark.guarantee(id="H16", holds=True)
async def test_both_supervisors_take_the_same_steps_in_the_same_order(tmp_path, events):
    async with Supervisor(tmp_path, listen=True):
        assert events == ORDER[: ORDER.index("listen") + 1]
    with BlockingSupervisor(tmp_path, listen=True):
        pass
    assert events == ORDER * 2


def test_a_command_leaves_steps_out_and_reorders_none(tmp_path, events):
    hookctl(tmp_path, "fail", "t", "--save-dir", tmp_path)
    assert events == without("start eager plugins")
    events.clear()
    hookctl(tmp_path, "plugins", "enable", "acme.absent", status=1)
    assert events == without("start eager plugins", "schedule deliveries", "open the inbox")


@pytest.mark.guarantee(id="H16", holds=False)
def test_no_shell_gets_past_a_shut_gate_and_each_gives_the_home_back(tmp_path, events):
    with BlockingSupervisor(tmp_path):
        pass
    sql(tmp_path, "INSERT INTO installations VALUES ('a.b', '1', '', 'queued', '', '', '', '', 0)")
    events.clear()
    with pytest.raises(HookError, match="packages_need_recovery"):
        asyncio.run(Supervisor(tmp_path, listen=True).start())
    with pytest.raises(HookError, match="packages_need_recovery"):
        BlockingSupervisor(tmp_path, listen=True).start()
    assert "packages_need_recovery" in hookctl(tmp_path, "serve", status=1).stderr
    assert events == (ORDER[:3] + ORDER[-4:]) * 3

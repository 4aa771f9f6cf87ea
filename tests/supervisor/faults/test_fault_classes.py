"""Every error code ends a hook, a command and a delivery, and its class decides what follows."""

from typing import NamedTuple

import pytest

from hookrun.protocol.codes import CODES
from hookrun.supervisor import HookError, Supervisor
from hookrun.supervisor.runtime import vm
from support.actors import downloaded
from support.plugins import install

PLUGIN = "acme.thrower"
SOURCE = """
const act = async () => { if (await commands.execute("app.test.failing")) throw new Error(); };
commands.register("acme.thrower.run", act);
hooks.beforeFinalize(act);
hooks.onError(act);
"""
PAUSE = 60
SETTINGS = {
    "workers": {"breaker_threshold": 1, "breaker_pause": PAUSE, "idle": 86_400},
    "delivery": {"breaker_threshold": 1, "breaker_pause": PAUSE},
}
VERDICT = "a verdict"


class Follows(NamedTuple):
    may_be_retried: bool
    names_plugin: bool
    opens_breaker: bool
    task: str
    delivery: tuple[str, int]


FOLLOWS = {
    "caller": Follows(False, True, False, "error", ("dead_letter", 1)),
    "plugin": Follows(True, True, True, "error", ("pending", 1)),
    "host": Follows(True, False, False, "queued", ("pending", 0)),
    "verdict": Follows(False, True, False, "error", ("delivered", 1)),
}
# Each of these says that the plugin was not entered, which a chain or a call deals with itself.
ASKED_AGAIN = "plugin.runtime.admission_closed"
SKIPPED = "host.circuit_open"


class Walk:
    """The plugin throws while `code` is set, and its throw is taken for that code."""

    def __init__(self, folder, clock):
        self.folder, self.clock, self.code = folder, clock, None
        commands = {"app.test.failing": self.failing}
        self.host = Supervisor(folder / "home", settings=SETTINGS, clock=clock, commands=commands)

    async def failing(self, _):
        return self.code is not None

    def guest_error(self, invocation, failure):
        if self.code != VERDICT:
            return invocation.error(self.code, "injected")
        error = invocation.error("plugin.runtime.fault", "injected")
        error.make_verdict()
        return error

    async def add(self, hook):
        options = {"commands": ["run"], "invokesCommands": ["app.test.failing"]}
        await install(self.host, self.folder, PLUGIN, SOURCE, hooks={hook: "resolve"}, **options)

    def codes(self, *without):
        for code in [*(code for code in CODES if code not in without), VERDICT]:
            self.code = code
            yield code, FOLLOWS["verdict" if code == VERDICT else CODES[code].fault]

    def finalize(self, task_id):
        path = downloaded(self.folder, task_id)
        return self.host.finalize(task_id, path, save_dir=path.parent)


@pytest.fixture
def walk(tmp_path, clock, monkeypatch):
    walk = Walk(tmp_path, clock)
    monkeypatch.setattr(vm, "guest_error", walk.guest_error)
    return walk


async def check_error(work, code, follows):
    with pytest.raises(HookError) as caught:
        await work
    error = caught.value
    assert code in (error.code, VERDICT)
    # Some last until someone mends them, whatever their class.
    assert error.retryable == (follows.may_be_retried and CODES[code].retryable), code
    named = (PLUGIN, None) if follows.names_plugin else (None, PLUGIN)
    assert (error.plugin_id, error.details.get("plugin")) == named, code


async def test_in_a_command(walk):
    async with walk.host:
        await walk.add("onError")
        for code, follows in walk.codes(ASKED_AGAIN):
            await check_error(walk.host.call(f"{PLUGIN}.run"), code, follows)


async def test_in_a_hook(walk):
    async with walk.host as host:
        await walk.add("beforeFinalize")
        for code, follows in walk.codes(ASKED_AGAIN, SKIPPED):
            await check_error(walk.finalize(code), code, follows)
            assert (await host.tasks.get(code)).status == follows.task, code
            assert len(await host.occurrences.list(task_id=code)) == (follows.task == "error"), code

            walk.code = None
            warnings = [warning.code for warning in (await walk.finalize(code)).warnings]
            assert warnings == [SKIPPED] * follows.opens_breaker, code
            if follows.opens_breaker:
                walk.clock.advance(PAUSE)
                assert (await walk.finalize(f"after {code}")).warnings == []


async def test_in_a_delivery(walk):
    async with walk.host as host:
        await walk.add("onError")
        for code, follows in walk.codes():
            await host.fail(code, save_dir=walk.folder)
            try:
                await host.deliveries.drain()
            except HookError as error:  # Trouble with the database holds up all deliveries.
                assert (error.code, error.fault) == (code, "host")  # noqa: PT017
            (row,) = await host.deliveries.list(task_id=code)
            assert (row.status, row.attempts) == follows.delivery, code
            (counts,) = (await host.deliveries.summary()).plugins
            assert (counts.paused_until is not None) == follows.opens_breaker, code

            walk.code = None
            walk.clock.advance(PAUSE)
            assert (await host.deliveries.drain()).remaining == 0, code

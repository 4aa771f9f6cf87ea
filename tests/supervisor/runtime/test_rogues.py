"""Workers that speak raw bytes, inside a real supervisor."""

import pytest

from support.plugins import install
from support.rogue import allow_rogues, rogue
from support.stage import failure, open_stage
from support.workers import is_running

VIOLATION = "plugin.hook.concurrent_protocol_violation"

# Each command's argument is Python, which the worker runs with `entry` in scope.
PUPPET = rogue("""
    # motrix:plugin-api
    def call(number, method, args, to=None):
        send("Call", to or entry, call=number, method=method, args=args)

    def mark(name, to=None):
        call(0, "commands.execute", {"id": "app.test.mark", "args": name}, to)

    def gate(number):
        call(number, "commands.execute", {"id": "app.test.gate", "args": "held"})

    def raw(body):
        connection.sendall(len(body).to_bytes(4) + body)

    loaded()
    entry = None
    while True:
        previous, entry = entry, receive()
        if entry["kind"] == "RunCommand":
            exec(entry["args"])
        elif entry["kind"] == "RunLifecycle":
            send("Exit", entry)
""")

OFFENCES = {
    "garbage": "raw(b'\\xff\\x00 not json')",
    "a huge length": "connection.sendall(b'\\xff' * 4)",
    "an unknown field": "send('Exit', entry, admin=True)",
    "an unknown kind": "send('Abort', entry, reason='mine')",
    "no id": """raw(b'{"kind": "Exit"}')""",
    "an exit with a stale id": "send('Exit', previous, output='late')",
    "a call with a stale id": "mark('forged', previous)",
    "a call with the id of another plugin's entry": "mark('forged', {'invocationId': OTHER})",
    "an exit with the id of another plugin's entry": "send('Exit', {'invocationId': OTHER})",
    "a call number in use": "gate(1); gate(1)",
    "deep nesting": "raw(frame('Exit', entry, output=0)[4:-2] + b'[' * 100_000)",
}


@pytest.fixture(autouse=True)
def rogues(monkeypatch, tmp_path):
    allow_rogues(monkeypatch, tmp_path)


async def add_puppet(stage):
    offered = ["app.test.mark", "app.test.gate"]
    await install(
        stage.host, stage.folder, "acme.rr", PUPPET, commands=["run"], invokesCommands=offered
    )


@pytest.mark.guarantee(id="H3", holds=False)
async def test_a_worker_that_breaks_the_protocol_only_gets_itself_killed(tmp_path, clock):
    async with open_stage(tmp_path, clock, "b") as stage:
        await add_puppet(stage)
        bystander = await stage.reach("b", "gate('here').then(() => 'mine')")
        (other,) = await stage.host.invocations.list(outcome="running")
        for offence, script in OFFENCES.items():
            assert await stage.run("r", "send('Exit', entry, output=1)") == 1
            pid = await stage.pid("r")
            error = await failure(stage.run("r", f"OTHER = {other.id!r}; {script}"))
            assert (error.code, error.plugin_id) == (VIOLATION, "acme.rr"), offence
            await stage.gone("r")
            assert not is_running(pid)

        assert not bystander.done()
        stage.open("here")
        assert await bystander == "mine"
        assert "forged" not in stage.marks


async def test_a_second_exit_never_settles_the_next_call(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await add_puppet(stage)
        twice = "send('Exit', entry, output='first'); receive(); send('Exit', entry, output='late')"
        first, second = stage.run("r", twice), stage.run("r", "pass")
        assert await first == "first"
        assert (await failure(second)).code == VIOLATION


async def test_half_a_frame_and_floods_end_at_the_deadline(tmp_path, clock):
    async with open_stage(tmp_path, clock, "b") as stage:
        await add_puppet(stage)
        for script in [
            "connection.sendall(frame('Exit', entry)[:9]); select.poll().poll()",
            "while True: send('Log', entry, level='info', message='again')",
            "while True: call(1, 'no.such.method', {})",
        ]:
            call = await stage.reach("r", f"mark('here')\n{script}")
            assert [await stage.run("b", str(number)) for number in range(50)] == [*range(50)]
            await stage.wait(10)
            await stage.wait(1)
            assert (await failure(call)).details["killed"]


async def test_the_supervisor_makes_its_own_checks_of_each_call(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await add_puppet(stage)
        for script, code in {
            "call(1, 'os.system', {})": "plugin.capability.unknown",
            "call(1, 'http.request', {})": "plugin.capability.unavailable",
            "call(1, 'commands.execute', {'id': 7})": "plugin.capability.bad_args",
            "for number in range(65): gate(number)": "host.too_many_calls",
        }.items():
            report = "send('Exit', entry, output=receive()['refusal']['code'])"
            assert await stage.run("r", f"{script}\n{report}") == code
        assert stage.marks == ["held"] * 64


async def test_a_worker_that_ignores_an_abort_can_neither_call_nor_succeed(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await add_puppet(stage)
        script = "gate(1); receive(); mark('late'); send('Exit', entry, output='fine')"
        call = await stage.reach("r", script, "held")
        await stage.wait(10)
        assert (await failure(call)).code == "plugin.hook.timeout"
        assert stage.marks == ["held"]

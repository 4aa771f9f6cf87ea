import asyncio
import json
import threading

import pytest

from hookrun.supervisor import HookError, Supervisor
from support.stage import TEXT, failure, id_of, open_stage, until

LIMIT = 256 * 1024
ORDER = {
    "type": "object",
    "properties": {"sku": {"type": "string", "pattern": "^(?<family>\\p{Lu}+)+-\\d$"}},
    "required": ["sku"],
    "additionalProperties": False,
}


async def add_shop(stage):
    commands = [
        {"id": "order", "public": True, "argsSchema": ORDER, "resultSchema": TEXT},
        {"id": "liar", "public": True, "argsSchema": TEXT, "resultSchema": {"type": "number"}},
        {"id": "forgotten", "public": True, "argsSchema": TEXT, "resultSchema": TEXT},
        "echo",
    ]
    source = """
        commands.register(`${ID}.order`, ({sku}) => sku);
        commands.register(`${ID}.liar`, () => "text");
        commands.register(`${ID}.echo`, (value) => value);
    """
    await stage.add("b", source, commands=commands)


async def test_values_cross_unchanged_and_the_hosts_mistakes_are_coded(tmp_path, clock):
    async with open_stage(tmp_path, clock) as stage:
        await add_shop(stage)
        call = stage.host.call
        for value in [None, 2**53 - 1, -0.5, "a\0\u2028é😀", {"": [{}]}, "x" * (LIMIT - 2)]:
            assert await call("acme.bb.echo", value) == value
        assert await call("acme.bb.order", {"sku": "Ω-1"}) == "Ω-1"

        deepest = json.loads('[{"a":' * 32 + "1" + "}]" * 32)
        assert await call("acme.bb.echo", deepest) == deepest
        deep = json.loads("[" * 65 + "]" * 65)
        for command, args, code in [
            ("acme.zz.echo", None, "host.unknown_plugin"),
            ("nonsense", None, "host.unknown_plugin"),
            ("acme.bb.missing", None, "plugin.commands.not_found"),
            ("acme.bb.forgotten", "", "plugin.commands.not_found"),
            ("acme.bb.echo", "x" * (LIMIT - 1), "plugin.command.args_too_large"),
            ("acme.bb.echo", deep, "plugin.command.args_invalid"),
            ("acme.bb.echo", object(), "plugin.command.args_invalid"),
            ("acme.bb.echo", "\ud800", "plugin.command.args_invalid"),
            ("acme.bb.order", {"sku": "A-1", "more": 1}, "plugin.command.args_invalid"),
            ("acme.bb.liar", "", "plugin.command.result_invalid"),
            ("acme.bb.run", f"'x'.repeat({LIMIT - 1})", "plugin.command.result_too_large"),
            ("acme.bb.run", f"'x'.repeat({16 * LIMIT})", "plugin.command.result_too_large"),
        ]:
            assert (await failure(call(command, args))).code == code, command

        error = await failure(call("acme.bb.order", {"sku": "hunter2"}))
        assert ("`$.sku` must match" in error.message, "hunter2" in str(error)) == (True, False)
        error = await failure(stage.run("b", "throw Object.assign(new Error('no'), {code: 'E1'})"))
        assert (error.code, error.details["guest_code"]) == ("plugin.runtime.fault", "E1")


async def test_a_runaway_pattern_holds_up_nobody(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        await add_shop(stage)
        await stage.host.call("acme.bb.order", {"sku": "A-1"})
        call = asyncio.ensure_future(stage.host.call("acme.bb.order", {"sku": "A" * 64}))
        assert await stage.run("a", "1") == 1

        async def over():
            await stage.wait(1)
            return call.done()

        await until(over)
        assert (await failure(call)).code == "plugin.command.schema_compile_failed"
        assert await stage.host.call("acme.bb.order", {"sku": "A-1"}) == "A-1"


async def test_a_guests_call_passes_each_gate_and_learns_nothing_of_the_callee(tmp_path, clock):
    async with open_stage(tmp_path, clock, "c") as stage:
        await add_shop(stage)
        listed = [f"acme.bb.{name}" for name in ("echo", "missing", "order", "liar", "forgotten")]
        await stage.add("a", invokes=listed)
        await stage.host.plugins.disable(id_of("c"))
        for command, args, code in [
            ("acme.bb", "''", "access_denied"),
            ("acme.bb.run", "''", "access_denied"),
            ("acme.cc.serve", "''", "not_available"),
            ("acme.dd.serve", "''", "not_available"),
            ("acme.bb.echo", "''", "not_public"),
            ("acme.bb.missing", "''", "not_public"),
            ("acme.bb.serve", f"' '.repeat({LIMIT - 1})", "args_too_large"),
            ("acme.bb.serve", "' '.repeat(2 ** 21)", "args_too_large"),
            ("acme.bb.order", "{}", "args_invalid"),
            ("acme.bb.serve", "'throw new Error(`secret`)'", "handler_threw"),
            ("acme.bb.forgotten", "''", "handler_threw"),
            ("acme.bb.serve", f"'`x`.repeat({LIMIT})'", "result_too_large"),
            ("acme.bb.liar", "''", "result_invalid"),
        ]:
            script = f"commands.execute('{command}', {args}).catch((e) => [e.code, e.message])"
            told, message = await stage.run("a", script)
            assert told == f"plugin.command.{code}", command
            assert (told in message, "secret" in message) == (True, False)


async def test_a_callee_that_starts_slowly_is_an_activation_timeout(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        await stage.add("b", "lifecycle.onActivate(() => gate('here'));")
        call = await stage.reach("a", "codeOf(ask('b', '1'))")
        await stage.wait(5)
        assert await call == "plugin.command.activation_timeout"


async def test_callers_are_held_to_a_rate_and_blocked_for_repeated_mistakes(tmp_path, clock):
    def repeat(count, expression):
        return stage.run("a", f"Promise.all(Array.from({{length: {count}}}, () => {expression}))")

    async with open_stage(tmp_path, clock, "a", "b", "c") as stage:
        eleven = await repeat(11, "codeOf(ask('b', '1'))")
        assert eleven == ["no error"] * 10 + ["plugin.command.rate_limited"]
        assert await stage.run("a", "ask('c', '1')") == 1

        await stage.wait(1)
        assert set(await repeat(10, "codeOf(ask('b', 1))")) == {"plugin.command.args_invalid"}
        await stage.wait(299)
        assert await stage.run("a", "codeOf(ask('c', '1'))") == "plugin.command.caller_throttled"
        await stage.wait(1)
        assert await stage.run("a", "ask('c', '1')") == 1


async def test_the_applications_functions_are_commands(tmp_path, clock, caplog):
    def broken(_):
        raise ValueError("the database password is hunter2")

    async def relay(script):
        return await stage.host.call("acme.bb.run", script)

    offered = {
        "app.test.thread": lambda args: [args, threading.current_thread().name != "MainThread"],
        "app.test.broken": broken,
        "app.test.opaque": lambda _: object(),
        "app.test.relay": relay,
    }
    async with open_stage(tmp_path, clock, "b", commands=offered) as stage:
        await stage.add("a", invokes=list(offered))

        def execute(name, command, args="null"):
            script = f"commands.execute('app.test.{command}', {args}).catch((e) => e.message)"
            return stage.run(name, script)

        assert await execute("a", "thread", "{n: 1}") == [{"n": 1}, True]
        assert (await execute("b", "thread")).startswith("plugin.command.access_denied")
        assert await execute("a", "opaque") == "plugin.command.result_invalid"
        assert "app.test.opaque returned a value of type object" in caplog.text
        told = await execute("a", "broken")
        assert told == "plugin.command.handler_threw: the command failed"
        assert "hunter2" in caplog.text

        assert await execute("a", "relay", "'6 * 7'") == 42
        nested = (await stage.host.invocations.list(plugin_id=id_of("b")))[-1]
        assert (nested.caller, nested.depth) == (id_of("a"), 1)


@pytest.mark.parametrize("commands", [{"orders.get.one": print}, {"app.x": print}, {"app.a.b": 1}])
async def test_a_misnamed_function_is_refused_at_start(tmp_path, commands):
    with pytest.raises(HookError, match="must be a function named like"):
        await Supervisor(tmp_path, commands=commands).start()


async def test_a_function_that_raises_stop_iteration_fails_like_any_other(tmp_path, clock):
    commands = {"app.test.find": lambda _: next(iter(()))}
    async with open_stage(tmp_path, clock, commands=commands) as stage:
        await stage.add("a", invokes=list(commands))
        code = await stage.run("a", "codeOf(commands.execute('app.test.find'))")
    assert code == "plugin.command.handler_threw"


async def test_a_callee_that_is_disabled_meanwhile_is_not_available(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a", "b") as stage:
        call = await stage.reach("a", "codeOf(ask('b', `gate('here')`))")
        await stage.host.plugins.disable(id_of("b"))
        assert await call == "plugin.command.not_available"


async def test_an_id_that_is_not_unicode_is_refused_before_it_is_recorded(tmp_path, clock):
    async with open_stage(tmp_path, clock, "a") as stage:
        with pytest.raises(HookError, match="invalid_argument"):
            await stage.host.call("acme.aa.\udcff")

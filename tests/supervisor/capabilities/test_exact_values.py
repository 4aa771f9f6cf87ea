"""No value is changed or dropped in silence, on its way into a guest or out of one."""

import math
import threading
from datetime import date
from typing import Any

import pytest

from hookrun.protocol import dto
from hookrun.supervisor import App, HookError, connect
from support import shop
from support.actors import URL, downloaded
from support.packages import refusal, settings_of
from support.sdk import PLUGIN, scripted

RUN = f"{PLUGIN}.run"


@pytest.mark.parametrize("number", [1234567890123456789, math.nan, -math.inf])
async def test_every_route_into_a_guest_names_a_number_that_would_change(tmp_path, number, caplog):
    value = {"ids": [1, number]}
    facts = {"save_dir": tmp_path, "metadata": {PLUGIN: value}}
    in_metadata = f'`metadata["{PLUGIN}"].ids[1]`'
    async with scripted(
        tmp_path,
        host={"commands": {"app.orders.get": lambda _: value}, "listen": True},
        contributes=settings_of(ids={}),
        invokesCommands=["app.orders.get"],
    ) as plugin:
        host = plugin.host
        for call, place in [
            (host.call(RUN, value), "`arguments.ids[1]`"),
            (connect(tmp_path / "home").call(RUN, value), "`arguments.ids[1]`"),
            (host.deliveries.enqueue(RUN, value), "`arguments.ids[1]`"),
            (host.plugins.configure(PLUGIN, value), "`values.ids[1]`"),
            (host.create([URL], **facts), in_metadata),
            (host.finalize("t", downloaded(tmp_path), **facts), in_metadata),
            (host.fail("t", **facts), in_metadata),
        ]:
            assert place in (await refusal(call)).message
        with pytest.raises(HookError, match="`total_bytes`"):
            await host.fail("t", save_dir=tmp_path, total_bytes=number)
        assert (await host.tasks.list(), await host.deliveries.list()) == ([], [])
        code = await plugin.refusal("commands.execute('app.orders.get')")
        assert code == "plugin.command.result_invalid"
        assert "app.orders.get returned a value of type dict, and `result.ids[1]`" in caplog.text


@pytest.mark.parametrize("key", [1, 1.5, date(2030, 1, 2)])
async def test_two_keys_that_a_guest_would_take_for_one_are_refused(tmp_path, key):
    value, app = {"ids": [{key: "lost", str(key): "kept"}]}, App("shop")
    hook = app.hook("any", dict[str, Any])
    async with scripted(
        tmp_path, host={"listen": True, "app": app}, contributes=settings_of(ids={})
    ) as plugin:
        host, client = plugin.host, connect(tmp_path / "home")
        for call in [
            lambda: host.deliveries.enqueue(RUN, value),
            lambda: client.deliveries.enqueue(RUN, value),
            lambda: host.call(RUN, value),
            lambda: host.run(hook, value),
            lambda: host.plugins.configure(PLUGIN, value),
            lambda: host.create([URL], save_dir=tmp_path, metadata={PLUGIN: value}),
        ]:
            assert f'two keys that JSON writes as "{key}"' in (await shop.refusal(call)).message
        assert await host.deliveries.list() == []
        assert await plugin.value("args.ids", ids={key: 1, "b": 2}) == {str(key): 1, "b": 2}


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("NaN", "`a.0` is NaN"),
        ("new Map([['k', 1]])", "`a.0` is an object of the class Map"),
        ("new Set([1])", "`a.0` is an object of the class Set"),
    ],
)
async def test_every_route_out_of_a_plugin_names_what_would_be_lost(tmp_path, value, problem):
    app = App("shop")
    hook = app.hook("any", dict[str, Any], timeout=60)
    source = f"""import {{ commands }} from "hookrun";
        const value = {{ a: [{value}] }};
        const said = (call) => call.catch((error) => [error.code, error.message]);
        on("any", () => value);
        commands.register("acme.a.give", () => value);
        commands.register("acme.a.store", () => said(storage.set("k", value)));
        commands.register("acme.a.pass", () => said(commands.execute("acme.b.take", value)));
        commands.register("acme.a.plain", () => [{{}}, [], null, new Date(0), new (class {{}})()]);
    """
    async with shop.open_shop(tmp_path, app) as host:
        await shop.install(host, "a", source, permissions=["storage"])
        error = await refusal(host.call("acme.a.give"))
        [warning] = (await host.run(hook, {})).warnings
        refusals = [
            (error.code, error.message),
            (warning.code, warning.message),
            await host.call("acme.a.store"),
            await host.call("acme.a.pass"),
        ]
        assert await host.call("acme.a.plain") == [{}, [], None, "1970-01-01T00:00:00.000Z", {}]
    assert [code for code, message in refusals if problem in message] == [
        "plugin.command.result_invalid",
        "plugin.hook.output_invalid",
        "plugin.storage.value_not_serializable",
        "plugin.capability.bad_args",
    ]


async def test_a_motrix_plugin_gets_what_motrix_makes_of_those(tmp_path):
    async with scripted(tmp_path, permissions=["storage"]) as plugin:
        assert await plugin.value("[NaN, new Map([['k', 1]])]") == [None, {}]
        await plugin.run("await storage.set('k', [NaN, new Map([['k', 1]])])")
        assert (await plugin.value("storage.get('k')"))["value"] == [None, {}]


async def test_a_guest_is_given_back_any_number_that_it_wrote(tmp_path):
    async with scripted(tmp_path) as plugin:
        numbers = await plugin.value("[2 ** 60, -(2 ** 64), 1e21, 2 ** 53]")
        assert await plugin.value("args.numbers", numbers=numbers) == numbers


async def test_storage_keeps_a_name_exactly_or_refuses_it(tmp_path):
    async with scripted(tmp_path, permissions=["storage", "fs.storage"]) as plugin:
        for call in [
            *(f"storage.{name}(half, 0, 0)" for name in ("set", "compareAndSet", "get", "delete")),
            "storage.keys(half)",
            *(f"fs.storage.{name}(half, '')" for name in ("write", "read", "mkdir", "delete")),
            "fs.storage.rename('a', half)",
        ]:
            code = await plugin.run(f"const half = 'k\\ud800'; return codeOf({call})")
            assert code == "plugin.capability.bad_args", call
        assert await plugin.value("storage.keys()") == []
        assert await plugin.run(r"""
            const value = { "\ud800": null, "\ud801": "\udc00 😀" };
            await storage.set("😀", value);
            return JSON.stringify((await storage.get("😀")).value) === JSON.stringify(value);
        """)


def writes_metadata(tmp_path):
    source = "hooks.beforeCreate((ctx) => eval(ctx.headers[0].value));"
    return scripted(tmp_path, source, hooks={"beforeCreate": "resolve"}, permissions=["metadata"])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("'k', {ratio: 0 / 0}", "`ratio` is NaN"),
        ("'k', {a: {z: null}, b: [[], {c: -1 / 0}]}", "`b.1.c` is -Infinity"),
        ("'k', 1 / 0", "it is Infinity"),
        (r"'k\ud800', 1", "surrogate"),
        (r"'k', {'\ud800': 1, '\ud801': 2}", "surrogate"),
    ],
)
async def test_metadata_that_would_change_is_refused(tmp_path, arguments, problem):
    async with writes_metadata(tmp_path) as plugin:
        script = {"script": f"ctx.metadata.set({arguments})"}
        error = await refusal(plugin.host.create([URL], save_dir=tmp_path, headers=script))
        assert problem in error.message


async def test_large_metadata_is_checked_once_and_not_on_the_loop(tmp_path, monkeypatch):
    threads, check = [], dto.check_metadata_entry

    def watched(*entry):
        threads.append(threading.current_thread())
        check(*entry)

    monkeypatch.setattr(dto, "check_metadata_entry", watched)
    async with writes_metadata(tmp_path) as plugin:
        script = {"script": "ctx.metadata.set('k', Array(100).fill(Array(1000).fill(0)))"}
        task = await plugin.host.create([URL], save_dir=tmp_path, headers=script)
    assert task.metadata == {PLUGIN: {"k": [[0] * 1000] * 100}}
    assert [thread is threading.current_thread() for thread in threads] == [False]


@pytest.mark.parametrize(
    ("result", "code"),
    [
        ("const a = {}; return a.a = a", "result_invalid"),
        ("return { id: 1n }", "result_invalid"),
        ("return { toJSON() { throw new Error('no'); } }", "result_invalid"),
        ("let a = []; for (let n = 0; n < 1e5; n++) a = [a]; return a", "result_invalid"),
        ("return 'x'.repeat(2e7)", "result_too_large"),
        ("return Array(200).fill('x'.repeat(1e6))", "result_too_large"),
    ],
    ids=["circular", "bigint", "throwing", "deep", "large", "past the heap"],
)
async def test_a_queued_command_whose_result_cannot_be_sent_has_run(tmp_path, result, code):
    async with scripted(tmp_path) as plugin:
        assert (await refusal(plugin.run(result))).code == f"plugin.command.{code}"
        await plugin.host.deliveries.enqueue(RUN, {"body": result})
        await plugin.host.deliveries.drain()
        [row] = await plugin.host.deliveries.list()
        assert (row.status, row.attempts) == ("delivered", 1)
        assert (await plugin.host.logs.list(PLUGIN))[-1].fields["code"] == f"plugin.command.{code}"


async def test_a_bundle_that_threw_is_told_from_one_that_does_not_parse(tmp_path):
    async with scripted(tmp_path) as plugin:
        threw = await refusal(plugin.another("acme.threw", "\nnowhere();"))
        unparsed = await refusal(plugin.another("acme.unparsed", "\nlet = = 1"))
    assert "ran, and threw at dist/plugin.js:6:1: ReferenceError" in threw.message
    assert "SyntaxError" in unparsed.message
    assert "threw" not in unparsed.message

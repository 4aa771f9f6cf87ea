"""`api`: plugins call the application, inside the caller's own request."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from contextvars import ContextVar
from typing import Any

import pytest

from hookrun.supervisor import App, BlockingSupervisor, Call, GuestError, connect_blocking
from support.clock import ManualClock
from support.shop import FORMS, Cart, Gate, install, open_shop, script

REQUEST = ContextVar("request")
EVALUATE = """on("evaluate", (code) =>
    eval(`(async () => ${code})()`).catch((e) => `${e.code}: ${e.message}`))"""


@pytest.fixture
def app():
    return App("shop")


@pytest.fixture
def evaluate(app):
    return app.hook("evaluate", str, returns=Any, mode="first", on_failure="stop")


async def test_printing_a_group_of_functions_calls_none(tmp_path, app, evaluate):
    async with open_shop(tmp_path, app) as host:
        await install(host, "a", EVALUATE)
        assert (await host.run(evaluate, "JSON.stringify([api.orders])")).value == "[null]"


@pytest.mark.parametrize("form", FORMS)
async def test_a_function_knows_its_caller_and_hides_its_failures(
    tmp_path, app, evaluate, form, caplog
):
    @app.function("carts.get", permission="carts.read")
    def get(call: Call, id: int, note: str = "") -> Cart:
        if id == 404:
            raise GuestError("not_found", "No such cart.")
        return Cart(1 // id, notes=[call.tenant, call.plugin_id, call.context, REQUEST.get(), note])

    @app.function("twice")
    async def twice(*numbers: int) -> list[int]:
        await asyncio.sleep(0)
        return [2 * number for number in numbers]

    app.function("opaque")(object)
    app.function("locked", permission="admin")(print)
    async with open_shop(tmp_path, app, form) as host:
        shop = host.tenant("acme")
        await install(shop, "a", EVALUATE, permissions=["carts.read"])
        REQUEST.set("request 7")

        async def ask(code):
            return (await shop.run(evaluate, code, context="session")).value

        assert (await ask("api.carts.get(1)"))["notes"] == [
            "acme",
            "acme.a",
            "session",
            "request 7",
            "",
        ]
        assert await ask("api.twice(1, 2)") == [2, 4]
        assert await ask("api.carts.get(404)") == "not_found: No such cart."
        assert await ask("api.carts.get(0)") == "plugin.function.failed: api.carts.get failed"
        assert "ZeroDivisionError" in caplog.text
        for code in ('api.carts.get("1")', "api.carts.get()", "api.carts.get(2 ** 60)"):
            assert "bad_args: api.carts.get: `id`" in await ask(code)
        assert "takes 2" in await ask('api.carts.get(1, "", 3)')
        assert "did you mean `carts.get`" in await ask("api.cart.get(1)")
        assert "needs the permission `admin`" in await ask("api.locked()")
        assert (await ask("api.opaque()")).startswith("plugin.function.failed")
        assert "opaque returned a <class 'object'>" in caplog.text


@pytest.mark.parametrize("remote", [False, True])
def test_under_a_blocking_form_it_sees_the_callers_open_transaction(
    tmp_path, app, evaluate, remote
):
    @app.function("rows")
    def rows(call: Call) -> int:
        # sqlite3 refuses a connection on any thread but its own.
        return call.context.execute("SELECT count(*) FROM carts").fetchone()[0]

    @app.function("thread")
    async def thread() -> str:
        return threading.current_thread().name

    home = tmp_path / "home"
    with (
        BlockingSupervisor(home, app=app, listen=True) as owner,
        closing(sqlite3.connect(tmp_path / "shop.db")) as db,
    ):
        host = connect_blocking(home) if remote else owner
        host.plugins.install(script("a", EVALUATE), approve=True)
        db.execute("CREATE TABLE carts (id)")
        db.execute("INSERT INTO carts VALUES (1)")
        assert db.in_transaction
        result = host.run(evaluate, "[await api.rows(), await api.thread()]", context=db)
    assert result.value == [1, threading.current_thread().name]


@pytest.mark.parametrize("form", ["async", "client"])
async def test_functions_take_turns_and_the_run_outlasts_them(tmp_path, app, form):
    hook, clock, gate = app.hook("h", int, mode="collect", timeout=1), ManualClock(), Gate(app)
    async with open_shop(tmp_path, app, form, clock=clock) as host:
        for name in "ab":
            await install(host, name, 'on("h", () => Promise.all([api.gate(), api.gate()]))')
        running = asyncio.ensure_future(host.run(hook, 0))
        await gate.holds(1)
        clock.advance(1)
        while len(await host.invocations.list(outcome="failed")) < 2:
            pass
        assert not running.done()
        gate.open()
        assert len((await running).warnings) == 2
    assert len(gate.seen) == 1, "those that had not begun never do"


@pytest.mark.guarantee(id="H22", holds=False)
@pytest.mark.parametrize("form", FORMS)
async def test_a_run_inside_a_function_joins_the_call_chain(tmp_path, app, evaluate, form):
    inner = app.hook("inner", int)
    async with open_shop(tmp_path, app, form) as host:

        @app.function("nest")
        async def nest(tenant: str):
            result = await host.tenant(tenant).run(inner, 1)
            return [result.value, *(warning.code for warning in result.warnings)]

        one, other = host.tenant("one"), host.tenant("other")
        for tenant in (one, other):
            await install(tenant, "a", EVALUATE + ';on("inner", (n) => n + 1)')
        await install(one, "b", 'on("inner", (n) => n * 10)')
        assert (await one.run(evaluate, 'api.nest("one")')).value == [
            10,
            "plugin.runtime.reentrant_call",
        ]
        assert (await one.run(evaluate, 'api.nest("other")')).value == [2]
        assert (await one.invocations.list(plugin_id="acme.b"))[0].caller == "acme.a"
        assert [each.caller for each in await other.invocations.list()] == [None]


@pytest.mark.parametrize("form", ["async", "client"])
async def test_a_caller_that_is_cancelled_waits_for_its_function_and_ends_the_call(
    tmp_path, app, evaluate, form
):
    gate = Gate(app)
    async with open_shop(tmp_path, app, form) as host:
        await install(host, "a", EVALUATE)
        running = asyncio.ensure_future(host.run(evaluate, "[await api.gate(1), await sleep(9e3)]"))
        await gate.holds(1)
        running.cancel()
        await host.limits()
        assert not running.done()
        gate.open()
        await asyncio.wait([running])
        while not await host.invocations.list(outcome="cancelled"):
            pass


async def test_a_tenant_whose_arguments_are_costly_to_read_waits_alone(tmp_path, app, evaluate):
    clock, seen = ManualClock(), []

    @app.function("count")
    async def count(call: Call, items: list[int]) -> None:
        seen.append((call.tenant, len(items)))

    async with open_shop(tmp_path, app, clock=clock) as host:
        greedy, other = host.tenant("greedy"), host.tenant("other")
        for tenant in (greedy, other):
            await install(tenant, "a", EVALUATE, permissions=["storage"])
        await greedy.run(evaluate, "api.count(Array(750_000).fill(0))")
        code = "Promise.all([api.count([0]), api.count([0, 0]), storage.set('sent', 1)])"
        waiting = asyncio.ensure_future(greedy.run(evaluate, code))
        while (await greedy.run(evaluate, "storage.keys()")).value != ["sent"]:
            pass
        await other.run(evaluate, "api.count([0])")
        assert seen == [("greedy", 750_000), ("other", 1)]
        clock.advance(0.6)
        await waiting
    assert seen[2:] == [("greedy", 1), ("greedy", 2)]

"""An application's own hooks: none of these is known to the core."""

import asyncio
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, TypedDict

import msgspec
import pydantic
import pytest

from hookrun.supervisor import App, HookError, Rejected
from support.clock import ManualClock
from support.shop import FORMS, Cart, Gate, install, open_shop, refusal


@pytest.fixture
def app():
    return App("shop")


def codes(result):
    return [(warning.plugin_id, warning.code) for warning in result.warnings]


@pytest.mark.parametrize("form", FORMS)
async def test_a_chain_hands_each_plugin_the_last_good_value(tmp_path, app, form):
    discount = app.hook("checkout.discount", Cart)
    note = 'on("checkout.discount", (c) => ({{...c, notes: [...c.notes, "{}"]}}), {{priority: {}}})'
    async with open_shop(tmp_path, app, form) as host:
        shop, cart = host.tenant("acme"), Cart(100)
        assert (await shop.run(discount, cart)).value is cart
        await install(shop, "last", note.format("last", 5))
        await install(shop, "b", note.format("b", 0))
        await install(shop, "a", note.format("a", 0))
        await install(shop, "first", note.format("first", -1))
        await install(shop, "c", 'on("checkout.discount", (c) => { c.total = 0; })')
        await install(shop, "d", 'on("checkout.discount", (c) => ({...c, discount: "all"}))')
        await install(shop, "e", 'on("checkout.discount", () => { throw new Error("no"); })')
        result = await shop.run(discount, cart)
    assert result.value == Cart(100, notes=["first", "a", "b", "last"])
    assert codes(result) == [
        ("acme.d", "plugin.hook.output_invalid"),
        ("acme.e", "plugin.runtime.fault"),
    ]
    assert "`answer.discount`" in result.warnings[0].message


async def test_the_first_answer_wins_and_nobody_later_is_asked(tmp_path, app):
    route = app.hook("route", str, returns=int, mode="first")
    async with open_shop(tmp_path, app) as host:
        assert (await host.run(route, "x")).value is None
        await install(host, "a", 'on("route", () => {})')
        await install(host, "b", 'on("route", () => 0)')
        await install(host, "c", 'on("route", () => 2)')
        assert (await host.run(route, "x")).value == 0
        assert [each.plugin_id for each in await host.invocations.list()] == ["acme.a", "acme.b"]


async def test_collected_plugins_run_side_by_side_and_answer_in_their_order(tmp_path, app):
    rates = app.hook("rates", Cart, returns=int, mode="collect")
    arrived = []
    app.function("arrive")(lambda name: arrived.append(name) or len(set(arrived)))
    # Neither can answer before the other has begun.
    meet = """on("rates", async () => {{
        while (await api.arrive({0}) < 2) await sleep(1);
        return {0};
    }})"""
    async with open_shop(tmp_path, app) as host:
        await install(host, "b", meet.format(2))
        await install(host, "a", meet.format(1))
        await install(host, "c", 'on("rates", () => {})')
        result = await host.run(rates, Cart(1))
    assert (result.value, result.warnings) == ([1, 2], [])


@pytest.mark.parametrize("form", FORMS)
async def test_a_veto_raises_in_every_mode_and_opens_no_breaker(tmp_path, app, form):
    hooks = [app.hook(mode, Cart, mode=mode) for mode in ("chain", "first", "collect")]
    source = "".join(f'on("{hook.name}", () => reject("Too much."));' for hook in hooks)
    async with open_shop(tmp_path, app, form) as host:
        await install(host, "guard", source)
        await install(host, "other", 'on("collect", () => new Promise(() => {}))')
        for hook in hooks * 4:
            veto = await refusal(lambda: host.run(hook, Cart(1)))
            assert isinstance(veto, Rejected)
            assert (veto.reason, veto.plugin_id, veto.retryable) == (
                "Too much.",
                "acme.guard",
                False,
            )
        assert (await host.usage())[0].failures == 0


async def test_a_check_is_never_passed_by_default(tmp_path, app):
    check = app.hook("check", Cart, returns=None, mode="collect", on_failure="stop")
    async with open_shop(tmp_path, app) as host:
        await install(host, "a", 'on("check", (c) => { if (c.total) return false; c.x.y; })')
        said = [(await refusal(lambda: host.run(check, Cart(n)))).code for n in (1, 0, 0, 0)]
    fault = "plugin.runtime.fault"
    assert said == ["plugin.hook.output_invalid", fault, fault, "host.circuit_open"]


@pytest.mark.parametrize("handler", ["for (;;);", "return new Promise(() => {});"])
async def test_the_caller_goes_on_at_the_deadline_and_the_kill_follows(tmp_path, app, handler):
    slow, clock, gate = app.hook("slow", int, timeout=0.2), ManualClock(), Gate(app)
    gate.open()
    async with open_shop(tmp_path, app, clock=clock) as host:
        await install(
            host, "a", f'on("slow", (n) => {{ if (!n) return 7; api.gate(); {handler} }})'
        )
        running = asyncio.ensure_future(host.run(slow, 1))
        await gate.holds(1)
        clock.advance(0.2)
        result = await running
        assert (result.value, codes(result)) == (1, [("acme.a", "plugin.hook.timeout")])
        assert [worker.running for worker in (await host.status()).workers] == ["slow"]
        # Another worker serves the next call, while the first has not yet been killed.
        assert (await host.run(slow, 0)).value == 7
        clock.advance(1)
        assert "slow" not in [worker.running for worker in (await host.status()).workers]


async def test_time_lost_to_waiting_opens_no_breaker_and_gives_no_authority(tmp_path, app):
    patient, hasty = app.hook("patient", int, timeout=60), app.hook("hasty", int, timeout=0.1)
    clock, gate = ManualClock(), Gate(app)
    async with open_shop(tmp_path, app, clock=clock) as host:
        await host.set_limits(concurrency=1)
        await install(host, "a", 'for (const h of ["patient", "hasty"]) on(h, (n) => api.gate(n))')
        holding = asyncio.ensure_future(host.run(patient, 0))
        await gate.holds(1)
        for number in range(1, 6):
            waiting = asyncio.ensure_future(host.run(hasty, number))
            await asyncio.sleep(0)
            clock.advance(0.1)
            assert codes(await waiting) == [("acme.a", "host.queue_timeout")]
        gate.open()
        await holding
        assert codes(await host.run(hasty, 6)) == []
    assert gate.seen == [0, 6]


async def test_a_busy_plugin_gets_more_workers_up_to_its_limit(tmp_path, app):
    wait, gate = app.hook("wait", int), Gate(app)
    source = """let ticks = 0; setInterval(() => ticks++, 1);
        on("wait", async (n) => { await api.gate(n); return ticks; })"""
    async with open_shop(tmp_path, app) as host:
        await install(host, "a", source)
        runs = [asyncio.ensure_future(host.run(wait, number)) for number in range(8)]
        await gate.holds(4)
        workers = (await host.status()).workers
        # Which four varies: a later call may pass one that was sent ahead to another worker.
        assert (len({worker.pid for worker in workers}), len(gate.seen)) == (4, 4)
        # Only the first has timers waiting for it.
        gate.open()
        await asyncio.gather(*runs)
        while not (await host.run(wait, 0)).value:
            pass
        ticks = await asyncio.gather(*(host.run(wait, number) for number in range(4)))
        assert sum(bool(each.value) for each in ticks) < 4


async def test_a_handler_is_given_its_settings_and_told_who_it_is(tmp_path, app):
    who = app.hook("who", int, returns=dict[str, Any], mode="first")
    schema = {
        "type": "object",
        "required": ["token"],
        "properties": {
            "token": {"type": "string", "secret": True},
            "cents": {"type": "number", "default": 5},
        },
    }
    source = 'on("who", (_, {signal, ...rest}) => ({...rest, aborted: signal.aborted}))'
    async with open_shop(tmp_path, app) as host:
        shop = host.tenant("Å/../\0")
        plugin = await install(shop, "a", source, config=schema)
        assert "token" in plugin.problem.message
        assert (await shop.run(who, 0)).value is None
        for token in ("first", "second"):
            assert (await shop.plugins.configure("acme.a", {"token": token})).problem is None
            assert (await shop.run(who, 0)).value == {
                "config": {"token": token, "cents": 5},
                "plugin": "acme.a",
                "tenant": "Å/../\0",
                "aborted": False,
            }


class Line(msgspec.Struct, rename="camel"):
    unit_price: int
    at: datetime


class Model(pydantic.BaseModel):
    unit_price: int = pydantic.Field(alias="unitPrice")
    at: datetime


class Plain(TypedDict):
    unitPrice: int
    at: datetime


NOW = datetime(2030, 1, 2, tzinfo=UTC)


@pytest.mark.guarantee(id="H4", holds=False)
@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (Line, lambda price: Line(price, NOW)),
        (Model, lambda price: Model(unitPrice=price, at=NOW)),
        (Plain, lambda price: {"unitPrice": price, "at": NOW}),
    ],
)
async def test_each_kind_of_type_is_checked_both_ways(tmp_path, app, kind, make):
    price = app.hook("price", list[kind], on_failure="stop")
    answers = '[undefined, 2, "2", 2 ** 60, NaN, 2n]'
    source = f'on("price", ([line]) => [{{...line, unitPrice: {answers}[line.unitPrice]}}])'
    async with open_shop(tmp_path, app, settings={"workers": {"breaker_threshold": 9}}) as host:
        await install(host, "a", source)
        assert (await host.run(price, [make(1)])).value == [make(2)]
        for wrong in (0, 2, 3, 4, 5):
            error = await refusal(lambda: host.run(price, [make(wrong)]))
            assert (error.code, "unitPrice" in error.message) == (
                "plugin.hook.output_invalid",
                True,
            )
        for value in ([make(2**53 + 1)], [{"unitPrice": "one", "at": NOW}]):
            error = await refusal(lambda: host.run(price, value))
            assert error.code == "plugin.hook.input_invalid"
            assert "`value[0].unitPrice`" in error.message


@dataclass(frozen=True)
class Basket:
    carts: dict[str, list[Cart]]
    inner: "Basket | None" = None
    label: str = "plain"


async def test_a_field_that_was_left_out_reaches_the_next_plugin_with_its_default(tmp_path, app):
    pack, seen = app.hook("pack", Basket, on_failure="stop"), []
    app.function("see")(seen.append)
    cart = {"total": 1, "discount": 0, "notes": []}
    inner = {"carts": {"a": [cart]}, "inner": None, "label": "plain"}
    async with open_shop(tmp_path, app) as host:
        await install(
            host, "a", 'on("pack", () => ({carts: {}, inner: {carts: {a: [{total: 1}]}}}))'
        )
        await install(host, "b", 'on("pack", (basket) => api.see(basket))')
        await host.run(pack, Basket({}))
        await host.plugins.disable("acme.a")
        await host.run(pack, {"carts": {"a": [{"total": 1}]}})
    assert seen == [{"carts": {}, "inner": inner, "label": "plain"}, inner]


class Priced(msgspec.Struct, rename="camel"):
    unit_prices: list[Decimal]


@dataclass
class Unbounded:
    most: float = field(default=math.inf)


async def test_no_decimal_or_default_brings_in_a_number_that_is_not_finite(tmp_path, app):
    price = app.hook("price", str, returns=Priced, mode="first")
    async with open_shop(tmp_path, app, settings={"workers": {"breaker_threshold": 9}}) as host:
        await install(host, "a", 'on("price", (text) => ({unitPrices: [1, text]}))')
        assert (await host.run(price, "1.50")).value == Priced([Decimal(1), Decimal("1.50")])
        for text in ("NaN", "sNaN", "-Infinity"):
            (warning,) = (await host.run(price, text)).warnings
            assert "`answer.unitPrices[1]`: Expected a finite number" in warning.message
        given = [(app.hook("a", Decimal), Decimal("NaN")), (app.hook("b", Unbounded), {})]
        for hook, value in given:
            assert (
                await refusal(lambda: host.run(hook, value))
            ).code == "plugin.hook.input_invalid"


@pytest.mark.parametrize("form", ["async", "blocking client"])
@pytest.mark.parametrize("most", [None, 5 * 2**20])
async def test_a_value_may_reach_its_limit_and_not_pass_it(tmp_path, app, most, form):
    echo = app.hook("echo", str, **({"max_bytes": most} if most else {}))
    largest = "x" * ((most or 2 * 2**20) - len('""'))
    async with open_shop(tmp_path, app, form) as host:
        await install(host, "a", 'on("echo", (s) => s.replace(/^x/, "y").replace(/^z/, "zz"))')
        assert (await host.run(echo, largest)).value == "y" + largest[1:]
        assert codes(await host.run(echo, "z" + largest[1:]))[0][1] == "plugin.hook.output_invalid"
        assert "max_bytes" in (await refusal(lambda: host.run(echo, largest + "x"))).message


@pytest.mark.parametrize(
    ("declare", "names"),
    [
        (lambda app: app.hook("two words", int), "`name`"),
        (lambda app: app.hook("a..b", int), "`name`"),
        (lambda app: app.event("taken", int), "`name`"),
        (lambda app: app.event("onError", int), "`name`"),
        (lambda app: app.hook("a", int, mode="all"), "`mode`"),
        (lambda app: app.hook("a", int, timeout=0), "`timeout`"),
        (lambda app: app.hook("a", int, returns=str), "`returns`"),
        (lambda app: app.hook("a", asyncio.Lock), "cannot be JSON"),
        (lambda app: app.function("a", permission="http")(print), "`permission`"),
        (lambda app: app.function("a")(lambda *, b: b), "`b`"),
        (lambda app: [app.function(name)(print) for name in ("a", "a.b")], "clashes"),
    ],
)
def test_a_mistake_is_caught_where_it_is_declared(app, declare, names):
    app.hook("taken", int)
    with pytest.raises(HookError, match="invalid_argument") as caught:
        declare(app)
    assert names in caught.value.message


@pytest.mark.parametrize(
    ("options", "by_name", "survives"),
    [
        ({"alias": "giftNote"}, False, True),
        ({"serialization_alias": "giftNote"}, True, False),
        ({"validation_alias": "giftNote"}, False, False),
        ({"validation_alias": "giftNote"}, True, True),
        ({"validation_alias": pydantic.AliasChoices("a", "note")}, False, True),
        ({"validation_alias": pydantic.AliasPath("note", 0)}, False, False),
        ({"exclude": True}, False, False),
    ],
)
def test_a_chain_refuses_a_model_that_would_lose_a_field_on_the_way_back(
    options, by_name, survives
):
    class Gift(pydantic.BaseModel, populate_by_name=by_name):
        note: str = pydantic.Field("", **options)

    app, holder = (
        App("shop"),
        pydantic.create_model("Holder", type=(str, ""), metadata=(list[Gift], [])),
    )
    shape = app.hook("collected", holder, mode="collect").input
    value = holder(metadata=[Gift.model_construct(note="Thanks")])
    assert (shape.read("answer", shape.write("value", value)[1]) == value) == survives
    if survives:
        app.hook("chained", holder)
    else:
        with pytest.raises(HookError, match="`note` would be lost"):
            app.hook("chained", holder)


@pytest.mark.guarantee(id="H4", holds=True)
async def test_an_answer_is_checked_against_the_callers_type_and_not_the_owners(tmp_path, app):
    app.hook("label", int)
    label = App("shop").hook("label", str)
    async with open_shop(tmp_path, app, "client") as host:
        await install(host, "a", 'on("label", (text) => text === "text" ? "more text" : 1)')
        assert (await host.run(label, "text")).value == "more text"
        [warning] = (await host.run(label, "number")).warnings
        assert warning.code == "plugin.hook.output_invalid"

"""The pytest fixture, for a plugin of an application's."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pydantic
import pytest
from msgspec import Meta

from hookrun.supervisor import App, Call, GuestError, HookError, Rejected, Script
from hookrun.supervisor.testing import Bench
from support.shop import script
from support.small_shop import Cart, Order, amend, app, created, discount, validate

PLACED = datetime(2030, 1, 2, tzinfo=UTC)
COUNTS = 'on("discount", async (cart) => ({ ...cart, discount: await api.orders.count(7) }));'
READS = {"permissions": ["orders.read"]}


def test_a_function_is_real_until_it_is_mocked_and_the_application_stays_as_it_was(hookrun_plugin):
    plugin = hookrun_plugin(script("a", COUNTS, **READS), app=app, tenant="acme")

    def run():
        return plugin.run(discount, Cart(1), context={"acme": 11})

    async def with_call(call: Call, customer):
        return len(call.tenant) + customer

    assert run().value == Cart(1, 11)
    for outcome, expected in (5, 5), (lambda customer: customer * 2, 14), (with_call, 11):
        plugin.mock_function("orders.count", outcome)
        trial = run()
        assert (trial.value.discount, [each.mocked for each in trial.calls]) == (expected, [True])

    plugin.mock_function("orders.count", GuestError("gone"))
    with pytest.raises(HookError) as raised:
        run()
    assert raised.value.details["guest_code"] == "gone"
    assert hookrun_plugin(script("a", COUNTS, **READS), app=app).run("discount").value == Cart(1, 3)


def test_a_mock_gives_no_permission(hookrun_plugin):
    plugin = hookrun_plugin(
        script("a", COUNTS), app=app, functions={"orders.count": 1}, check=False
    )
    assert "needs the permission `orders.read`" in plugin.run(discount).error.message


def test_a_model_comes_back_typed_and_as_json(hookrun_plugin):
    order = Order(orderId=4, placed=PLACED)
    source = script("a", 'on("amend", () => api.orders.latest());', **READS)
    trial = hookrun_plugin(source, app=app, functions={"orders.latest": order}).run(amend)
    assert trial.value == [order]
    assert trial.to_dict()["result"] == [
        {"orderId": 4, "placed": "2030-01-02T00:00:00Z", "note": ""}
    ]


def test_a_rejection_and_a_wrong_answer_raise(hookrun_plugin):
    source = 'on("validate", () => reject("No.")); on("discount", () => ({ total: "1" }));'
    plugin = hookrun_plugin(script("a", source), app=app)
    with pytest.raises(Rejected) as raised:
        plugin.run(validate, Cart(1))
    assert raised.value.reason == "No."
    with pytest.raises(HookError, match=r"`answer\.total`"):
        plugin.run(discount, Cart(1))


def test_an_event_has_one_attempt_and_the_mocked_network(hookrun_plugin):
    source = """on("order.created", (order, { config }) =>
        fetch(config.url, { method: "POST", body: `${order.orderId}` }));"""
    settings = {"type": "object", "properties": {"url": {"type": "string"}}, "required": ["url"]}
    posting = script("a", source, hosts=["erp.example"], config=settings)
    plugin, order = hookrun_plugin(posting, app=app, check=False), Order(orderId=4, placed=PLACED)
    assert plugin.emit(created, order).error.code == "host.hook_not_run"
    plugin.configure({"url": "https://erp.example/"})
    failed = plugin.emit(created, order)
    assert (failed.error.code, len(failed.requests)) == ("plugin.runtime.fault", 1)
    plugin.mock_http("https://erp.example/*", status=204)
    trial = plugin.emit(created, order)
    assert (trial.error, [sent.body for sent in trial.requests]) == (None, ["4"])


def test_loading_the_bundle_uses_none_of_a_hooks_time(hookrun_plugin):
    quick = App("quick")
    hook = quick.hook("double", int, timeout=0.5)
    source = 'for (const end = Date.now() + 600; Date.now() < end; ); on("double", (n) => n * 2);'
    assert hookrun_plugin(script("a", source), app=quick).run(hook, 2).value == 4


@dataclass
class Node:
    id: UUID
    at: datetime
    price: Decimal
    kind: Literal["b"]
    size: Annotated[int, Meta(gt=9)]
    pair: tuple[bool, Annotated[str, Meta(min_length=6)]]
    parent: "Node | None"
    children: "list[Node]"
    labels: dict[str, int] = field(default_factory=dict)


class Model(pydantic.BaseModel):
    node: Node
    url: pydantic.HttpUrl
    code: str = pydantic.Field(pattern="^X$", examples=["X"])


def test_a_sample_is_made_from_the_type(hookrun_plugin):
    typed = App("typed")
    node, model = typed.hook("node", Node), typed.hook("model", Model)
    source = script("a", 'on("node", (it) => it); on("model", (it) => it);')
    plugin = hookrun_plugin(source, app=typed)
    assert (plugin.run(node).value.size, plugin.run(model).value.code) == (10, "X")


def test_a_bench_keeps_settings_from_the_tables_that_it_also_sets():
    app = App("shop")
    price = app.hook("price", int)
    plugin = Script("acme.slow", 'import { on } from "hookrun"; on("price", (n) => n + 1)')
    with pytest.raises(HookError, match="max_active"):
        Bench(plugin, app=app, settings={"workers": {"max_active": 0}})
    with Bench(plugin, app=app, settings={"workers": {"max_active": 1}}) as bench:
        assert bench.run(price, 1).value == 2

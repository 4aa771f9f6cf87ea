"""The demo's first story: a shop whose merchants upload plugins."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from hookrun.cli.demo.telling import PATIENCE, DemoFailed, Line, expect
from hookrun.supervisor import App, BlockingSupervisor, BlockingTenant, Call, Rejected, Script

_UPLOADS: Final = Path(__file__).with_name("uploads")


@dataclass
class Cart:
    customer: str
    cents: int
    discount: int = 0


app = App("shop")
discount = app.hook("checkout.discount", Cart, doc="Change a cart before it is paid for.")
shipping = app.hook("shipping.cents", Cart, returns=int, mode="first", timeout=0.3)
validate = app.hook("order.validate", Cart, returns=None, mode="collect", on_failure="stop")
created = app.event("order.created", Cart)


@app.function("customers.orders", permission="customers.read")
def count_orders(call: Call, customer: str) -> int:
    """How many orders a customer has placed."""
    return int(call.context.get(customer, 0))


def tell(home: Path) -> Iterator[Line]:
    with BlockingSupervisor(home, database="", app=app) as host:
        acme, globex = host.tenant("acme"), host.tenant("globex")
        yield _upload(acme, permissions=["customers.read"])
        yield _upload(globex, permissions=[])
        cart = Cart("regular", 4000)
        yield from _check_out(acme, globex, cart)
        yield from _order(acme, cart)


def _upload(merchant: BlockingTenant, permissions: list[str]) -> Line:
    source = (_UPLOADS / f"{merchant.name}.js").read_text("utf-8")
    script = Script("store.rules", source, permissions=permissions)
    plugin = merchant.plugins.install(script, approve=True)
    return "uploaded", f"{merchant.name}'s {plugin.id}: {', '.join(plugin.subscriptions)}"


def _check_out(acme: BlockingTenant, globex: BlockingTenant, cart: Cart) -> Iterator[Line]:
    priced = acme.run(discount, cart, context={"regular": 12}).value
    expect(priced.discount, "acme's plugin gave no discount")
    yield "discounted", f"acme asked the shop about the customer, and gave {priced}"

    for word, result in (
        ("checked", globex.run(discount, cart)),
        ("stopped", globex.run(shipping, cart)),
    ):
        expect(result.warnings, "a fault of globex's plugin was not reported")
        yield word, f"globex: {result.warnings[0].message} [{result.warnings[0].code}]"

    try:
        acme.run(validate, Cart("new", 250_000))
    except Rejected as veto:
        yield "rejected", f"acme said no to a large order: {veto.reason}"
    else:
        raise DemoFailed("the large order was not rejected")


def _order(acme: BlockingTenant, cart: Cart) -> Iterator[Line]:
    first, again = (acme.emit(created, cart, key="order-1") for _ in range(2))
    expect(again.repeated, "the order was stored twice")
    yield "emitted", f"{created.name} twice under one key, and stored once as {first.id}"

    acme.deliveries.drain(timeout=PATIENCE)
    logged = [entry.message for entry in acme.logs.list() if entry.source != "host"]
    expect(len(logged) == 1, "acme's plugin did not hear of the order exactly once")
    yield "heard", f"acme logged: {logged[0]}"

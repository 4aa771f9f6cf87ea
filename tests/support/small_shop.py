"""An application for `--app support.small_shop:app`."""

from dataclasses import dataclass
from datetime import datetime

import pydantic

from hookrun.supervisor import App, Call, GuestError


@dataclass
class Cart:
    total: int
    discount: int = 0


class Order(pydantic.BaseModel):
    id: int = pydantic.Field(alias="orderId")
    placed: datetime
    note: str = ""


app = App("shop")
discount = app.hook("discount", Cart)
validate = app.hook("validate", Cart, returns=None, mode="collect")
amend = app.hook("amend", Order, mode="collect")
created = app.event("order.created", Order)

NAME = "support.small_shop:app"


@app.function("orders.count", permission="orders.read")
def count(call: Call, customer: int) -> int:
    if customer < 0:
        raise GuestError("not_found")
    print("counting")  # noqa: T201 - it must stay out of what `try --json` prints
    return (call.context or {}).get(call.tenant, 3)


@app.function("orders.latest", permission="orders.read")
async def latest() -> Order:
    raise AssertionError("only ever mocked")

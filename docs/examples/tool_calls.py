"""Lets a model answer a question by writing JavaScript that calls Python tools.

`ask_model` plays back two replies, so that this runs offline. Put your own client in its place.
"""

import asyncio
import json
from dataclasses import dataclass

from hookrun.supervisor import GuestError, HookError, Sandbox


@dataclass
class Order:
    id: int
    customer: str
    cents: int


ORDERS = [Order(1, "acme", 1200), Order(2, "acme", 4300), Order(3, "globex", 900)]


async def list_orders(customer: str) -> list[Order]:
    """The orders of one customer."""
    return [order for order in ORDERS if order.customer == customer]


def get_refund(order_id: int) -> int:
    """The cents that were refunded for an order."""
    if all(order.id != order_id for order in ORDERS):
        raise GuestError("not_found", f"There is no order {order_id}.")
    return 300 if order_id == 2 else 0


REPLIES = [
    """
    const orders = await api.orders.list("acme");
    console.log(`${orders.length} orders`);
    const refunds = await Promise.all(orders.map((order) => api.orders.refund(order)));
    """,
    """
    const refunds = await Promise.all(orders.map((order) => api.orders.refund(order.id)));
    return orders.reduce((sum, order, i) => sum + order.cents - refunds[i], 0);
    """,
]


async def ask_model(conversation: list[str]) -> str:
    return REPLIES[len(conversation) // 2]


async def answer(question: str) -> object:
    tools = {"orders.list": list_orders, "orders.refund": get_refund}
    async with Sandbox(functions=tools, timeout=5, max_calls=50) as box:
        conversation = [f"{question}\nReply with JavaScript. It may use:\n\n{box.types()}"]
        print(conversation[0])
        for _ in range(5):
            code = await ask_model(conversation)
            try:
                return await box.eval(code)
            except HookError as error:
                # The variables last, so the model's next reply can go on from here.
                feedback = "\n".join([*box.logs, error.message])
                box.logs.clear()
                print(feedback)
                conversation += [code, feedback]
    return None


if __name__ == "__main__":
    print(json.dumps(asyncio.run(answer("How many cents has acme paid, after refunds?"))))

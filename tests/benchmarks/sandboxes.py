"""Sandboxes, against V8 inside the process (mini-racer) and a pool of Python workers (Monty)."""

import asyncio
import time
from functools import partial

from benchmarks.peers.jobs import Block, abba, report
from py_mini_racer import MiniRacer
from pydantic_monty import Monty

from hookrun.supervisor import BlockingSandbox, Sandbox, evaluate

TOTAL = "function total(cart) { return { id: cart.id, cents: cart.price * cart.qty } }"
PYTHON_TOTAL = "def total(cart): return {'id': cart['id'], 'cents': cart['price'] * cart['qty']}"
CALLS, EVALUATIONS, PAUSE = 5000, 150, 0.03
CONFINED = {"require_confinement": True, "timeout": 10}


def carts(count):
    for number in range(count):
        cart = {"id": f"cart-{number}", "price": number, "qty": 3}
        yield cart, {"id": cart["id"], "cents": 3 * number}


def warm(seconds):
    return Block(seconds[len(seconds) // 5 :])


def timed(total, count, pause=0):
    seconds = []
    for cart, expected in carts(count):
        if pause:
            time.sleep(pause)
        began = time.perf_counter()
        found = total(cart)
        seconds.append(time.perf_counter() - began)
        assert found == expected
    return warm(seconds)


def our_calls():
    with BlockingSandbox(f"export {TOTAL}", **CONFINED) as box:
        return timed(partial(box.call, "total"), CALLS)


def our_evals():
    with BlockingSandbox(f"export {TOTAL}", **CONFINED) as box:
        return timed(lambda cart: box.eval("total(cart)", {"cart": cart}), CALLS)


def our_async_calls():
    async def run():
        seconds = []
        async with Sandbox(f"export {TOTAL}", **CONFINED) as box:
            for cart, expected in carts(CALLS):
                began = time.perf_counter()
                found = await box.call("total", cart)
                seconds.append(time.perf_counter() - began)
                assert found == expected
        return warm(seconds)

    return asyncio.run(run())


def racer_calls():
    with MiniRacer() as context:
        context.eval(TOTAL)
        return timed(partial(context.call, "total"), CALLS)


def monty_calls():
    with Monty() as pool, pool.checkout() as session:
        session.feed_run(PYTHON_TOTAL)
        return timed(lambda cart: session.feed_run("total(cart)", inputs={"cart": cart}), CALLS)


def our_evaluation(cart):
    return evaluate(f"{TOTAL}; total(cart)", {"cart": cart}, **CONFINED)


def racer_evaluation(cart):
    with MiniRacer() as context:
        context.eval(TOTAL)
        return context.call("total", cart)


def calls():
    sides = our_calls, our_evals, our_async_calls, racer_calls, monty_calls
    us, evals, awaited, racer, monty = abba(*sides)
    report("BlockingSandbox.call, p50: mini-racer", us.p50, racer.p50, 0.25)
    report("  p99", us.p99, racer.p99)
    report("BlockingSandbox.call, p50: Monty", us.p50, monty.p50, 0.6)
    report("BlockingSandbox.eval, p50: Monty", evals.p50, monty.p50)
    report("Sandbox.call, p50: mini-racer", awaited.p50, racer.p50)


def evaluations():
    for title, pause, target in ("back to back", 0, 1), (f"{PAUSE * 1000:g} ms apart", PAUSE, 0.25):
        sides = our_evaluation, racer_evaluation
        us, racer = abba(*(partial(timed, side, EVALUATIONS, pause) for side in sides))
        report(f"evaluate, {title}: mini-racer", us.p50, racer.p50, target, "ms")


if __name__ == "__main__":
    calls()
    evaluations()

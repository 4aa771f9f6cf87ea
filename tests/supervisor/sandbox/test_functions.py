"""The caller's functions."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass

import pytest

from hookrun.supervisor import BlockingSandbox, GuestError, HookError, Sandbox, evaluate
from support.sandboxes import failure, worker_of
from support.workers import is_running

USER = ContextVar("user")


@dataclass
class Hit:
    title: str


def search(query: str, limit: int = 2) -> list[Hit]:
    """Find pages."""
    if not query:
        raise GuestError("empty", "Say what to look for.")
    return [Hit(query)] * limit


def who():
    return [USER.get(), threading.get_ident()]


async def who_async():
    await asyncio.sleep(0)
    return who()


def broken():
    raise ValueError("a password")


def test_a_timer_can_poll_a_function():
    answers = iter([False, False])
    poll = "new Promise((done) => setInterval(async () => (await api.ready()) && done(7), 1))"
    functions = {"ready": lambda: next(answers, True)}
    assert evaluate(f"await {poll}", functions=functions, timeout=10) == 7


def test_functions_are_checked_and_declared():
    with BlockingSandbox(functions={"pages.search": search, "broken": broken}, timeout=30) as box:
        assert box.eval("const hits = await api.pages.search('x'); hits.length") == 2
        for code, guest_code, words in [
            ("api.pages.search('')", "empty", "Say what to look for."),
            ("api.pages.search(1)", "plugin.capability.bad_args", "`query`"),
            ("api.pages.search('x', NaN)", "plugin.capability.bad_args", "`arguments[1]` is NaN"),
            ("api.pages.serch('x')", "plugin.function.unknown", "pages.search"),
            ("api.broken()", "plugin.function.failed", "api.broken failed"),
        ]:
            error = failure(box.eval, f"\nawait {code}")
            assert (error.details["guest_code"], error.details["line"]) == (guest_code, 2)
            assert words in error.message
            assert "password" not in error.message
        assert "(query: string, limit?: number) => Promise<api.Hit[]>" in box.types()
        assert "Find pages." in box.types()


def test_a_call_that_is_not_awaited_is_still_made_and_counted():
    seen = []
    with BlockingSandbox(functions={"note": seen.append}, timeout=30, max_calls=3) as box:
        for _ in range(2):
            box.eval("[1, 2, 3].forEach((n) => api.note(n))")
        assert seen == [1, 2, 3] * 2
        error = failure(box.eval, "for (;;) await api.note(0)", max_calls=2)
        assert ("2 times (`max_calls`)" in error.message, seen[6:]) == (True, [0, 0])


def test_blocking_functions_run_on_the_calling_thread_with_its_variables():
    def ask(name):
        USER.set(name)
        assert box.eval("[await api.who(), await api.who_async()]") == [who(), who()]
        return box.eval("name", {"name": name})

    box = BlockingSandbox(functions=[who, who_async], timeout=30)
    with box, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(64))) == list(range(64))


async def test_the_blocking_forms_work_inside_a_loop():
    USER.set("ann")
    found = evaluate("[await api.who(), await api.who_async()]", functions=[who, who_async])
    assert [user for user, _ in found] == ["ann", "ann"]


async def test_async_functions_run_side_by_side_on_the_callers_loop():
    both = asyncio.Barrier(2)

    async def meet():
        await both.wait()
        return who()

    USER.set("bob")
    async with Sandbox(functions=[meet, who], timeout=30) as box:
        assert await box.eval("Promise.all([api.meet(), api.meet()])") == [who(), who()]
        user, thread = await box.eval("api.who()")
        assert (user, thread == threading.get_ident()) == ("bob", False)


@pytest.mark.parametrize("blocking", [True, False])
async def test_no_function_outlasts_its_call(blocking):
    ended = []

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            ended.append("cancelled")

    def outlive():
        pid = worker_of(box)
        while is_running(pid):  # The deadline holds while a function blocks.
            threading.Event().wait(0.01)
        threading.Event().wait(0.05)
        ended.append("finished")

    box = (BlockingSandbox if blocking else Sandbox)(functions=[hang, outlive], timeout=0.5)
    for code in ("api.hang()", "Promise.all([api.outlive(), api.outlive()])"):
        with pytest.raises(HookError, match="timeout"):
            await box.eval(code)
    assert ended == ["cancelled", "finished"]


def test_a_function_may_use_any_sandbox_but_its_own():
    functions = {
        "other": lambda: evaluate("6 * 7", timeout=30),
        "own": lambda: failure(box.eval, "1").code,
    }
    with BlockingSandbox(functions=functions, timeout=30) as box:
        assert box.eval("[await api.other(), await api.own()]") == [42, "host.misuse"]


def test_two_sandboxes_that_want_each_other_do_not_wait_for_ever():
    both = threading.Barrier(2)

    def ask(index):
        both.wait()
        code = failure(boxes[index].eval, "1", timeout=0.05).code
        both.wait()
        return code

    boxes = [BlockingSandbox(functions=[ask], timeout=30) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        codes = pool.map(lambda index: boxes[index].eval(f"api.ask({1 - index})"), range(2))
        assert list(codes) == ["host.sandbox.timeout"] * 2

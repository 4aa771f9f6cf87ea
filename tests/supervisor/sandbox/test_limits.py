"""Each way to run away ends in a clear error, and the next call works."""

import asyncio
import os
import select
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookrun.supervisor import BlockingSandbox, HookError, Sandbox, evaluate
from hookrun.supervisor.clock import cpu_time
from support.sandboxes import failure, run_program, worded, worker_of
from support.workers import is_running, parent_of

SOURCE = "let n = 0; export const count = () => ++n"
OPTIONS = {"functions": {"tick": lambda: None}, "timeout": 30, "memory_mb": 16, "max_calls": 20}
# The code, its error, and whether that costs the process.
RUNAWAYS = [
    ("for (;;);", "timeout", True),
    ("for (;;) await 1", "timeout", True),
    ("await new Promise(() => {})", "timeout", True),
    ("/(a+)+$/.test('a'.repeat(64) + '!')", "timeout", True),
    ("({ get x() { for (;;); } })", "timeout", True),
    ("for (;;) console.log('x'.repeat(20000))", "timeout", True),
    ("const all = []; for (;;) all.push({ n: all.length })", "out_of_memory", True),
    ("new Uint8Array(17 << 20)", "out_of_memory", True),
    ("for (;;) try { await api.tick() } catch {}", "too_many_calls", True),
    ("for (;;) api.tick()", "too_many_calls", True),
    ("'x'.repeat(3 << 20)", "result_too_large", False),
    ("'€'.repeat(1 << 20)", "result_too_large", False),
    ("(function again() { again() })()", "threw", False),
]


def check(error, box, pid, kind, killed):
    assert worded(error).code == f"host.sandbox.{kind}"
    assert error.details.get("killed", False) == killed == (not is_running(pid))
    assert sum(map(len, box.logs)) <= 2**20


@pytest.mark.parametrize(("code", "kind", "killed"), RUNAWAYS)
def test_blocking(code, kind, killed):
    with BlockingSandbox(SOURCE, **OPTIONS) as box:
        assert box.call("count") == 1
        pid = worker_of(box)
        error = failure(box.eval, code, timeout=0.2 if kind == "timeout" else None)
        check(error, box, pid, kind, killed)
        assert box.call("count") == (1 if killed else 2)


@pytest.mark.parametrize(("code", "kind", "killed"), RUNAWAYS[::2])
async def test_async(code, kind, killed):
    async with Sandbox(SOURCE, **OPTIONS) as box:
        assert await box.call("count") == 1
        pid = worker_of(box)
        with pytest.raises(HookError) as raised:
            await box.eval(code, timeout=0.2 if kind == "timeout" else None)
        check(raised.value, box, pid, kind, killed)
        assert await box.call("count") == (1 if killed else 2)


def test_evaluate():
    assert "0.05 s (`timeout`)" in failure(evaluate, "for (;;);", timeout=0.05).message
    assert "8 MB" in failure(evaluate, "new Uint8Array(9 << 20)", memory_mb=8, timeout=30).message
    assert evaluate("new Uint8Array(9 << 20).length", timeout=30) == 9 << 20
    assert len(evaluate("'x'.repeat(3 << 20)", max_bytes=4 << 20, timeout=30)) == 3 << 20


@pytest.mark.parametrize("code", ["throw null", "Promise.reject(null)"])
def test_a_thrown_null_is_not_a_full_heap(code):
    with BlockingSandbox(SOURCE, memory_mb=4, timeout=30) as box:
        assert box.call("count") == 1
        error = failure(box.eval, code)
        assert (error.code, error.details["guest_message"]) == ("host.sandbox.threw", "null")
        assert box.call("count") == 2


@pytest.mark.parametrize(
    "hog",
    [
        "let list = null; for (;;) list = { list }",
        "const map = new Map(); for (let i = 0; ; i++) map.set(i, i)",
    ],
)
def test_a_heap_with_no_room_for_an_error_is_named_though_unwinding_empties_it(hog):
    error = failure(evaluate, f"(() => {{ {hog} }})()", memory_mb=4, timeout=30)
    assert error.code == "host.sandbox.out_of_memory"


def test_cycles_are_still_collected_after_one_call_used_most_of_the_heap():
    litter = "for (let i = 0; i < 20000; i++) { const cycle = {}; cycle.self = cycle }; 0"
    with BlockingSandbox(SOURCE, memory_mb=16, timeout=30) as box:
        assert box.eval("[new ArrayBuffer(12 << 20), {}].length") == 2
        assert failure(box.eval, "throw null").code == "host.sandbox.threw"
        for _ in range(20):
            box.eval(litter)
        assert box.call("count") == 1


def test_the_latest_output_is_kept(box):
    box.eval("for (let i = 0; i < 2500; i++) console.log(i); console.log('y'.repeat(50000))")
    assert len(box.logs) <= 2000
    assert (box.logs[0], box.logs[-2]) == ("[earlier output was dropped]", "2499")
    assert box.logs[-1] == "y" * 16384 + "[truncated]"


def test_starting_is_not_charged_to_the_timeout(tmp_path):
    (tmp_path / "slow_server.py").write_text(
        "import time; time.sleep(1.5)\nfrom hookrun.sandbox_worker.fork_server import main"
    )
    program = f"""
        sys.path.append({str(tmp_path)!r})
        from hookrun.supervisor import evaluate
        from hookrun.supervisor.workers import launch
        launch.PROGRAM = "slow_server"
        print(evaluate("6 * 7", timeout=1))
    """
    assert run_program(program) == "42\n"


@pytest.mark.parametrize("whole_server", [False, True])
def test_a_process_that_dies_at_rest_costs_no_call(whole_server):
    with BlockingSandbox(SOURCE, timeout=30) as box:
        assert box.call("count") == 1
        gone = os.pidfd_open(pid := worker_of(box))
        os.kill(parent_of(pid) if whole_server else pid, signal.SIGKILL)
        select.select([gone], [], [])
        os.close(gone)
        assert box.call("count") == evaluate("1", timeout=30) == 1


def test_a_process_that_dies_at_work_fails_that_call():
    functions = {"die": lambda: os.kill(worker_of(box), signal.SIGKILL)}
    with BlockingSandbox(SOURCE, functions=functions, timeout=30) as box:
        error = failure(box.eval, "await api.die()")
        assert (error.code, "SIGKILL" in error.message) == ("host.sandbox.crashed", True)
        assert box.call("count") == 1


def spinning(pid):
    """Return once it has computed for a while."""
    began = cpu_time(pid)
    while cpu_time(pid) - began < 0.02:
        os.sched_yield()


@pytest.mark.parametrize(
    ("how", "code"), [("reset", "plugin.hook.aborted"), ("close", "host.misuse")]
)
def test_another_thread_can_end_a_call(box, how, code):
    pid = worker_of(box)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(failure, box.eval, "for (;;);")
        spinning(pid)
        getattr(box, how)()
        assert not is_running(pid)
        assert call.result().code == code
    assert box.eval("1") == 1 if how == "reset" else failure(box.eval, "1").code == code


@pytest.mark.parametrize("code", ["for (;;);", "console.log(); for (;;);"])
def test_ctrl_c_stops_the_code(box, code):
    pid, main = worker_of(box), threading.get_ident()

    def interrupt():
        spinning(pid)
        signal.pthread_kill(main, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            pool.submit(interrupt)
            box.eval(code)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert box.eval("1") == 1
    assert not is_running(pid)


async def test_cancelling_stops_the_code_unless_it_was_still_waiting():
    began, release = asyncio.Event(), asyncio.Event()

    async def hold():
        began.set()
        await release.wait()

    async with Sandbox(SOURCE, functions=[hold], timeout=30) as box:
        first = asyncio.create_task(box.eval("await api.hold(); count()"))
        waiting = asyncio.create_task(box.call("count"))
        await began.wait()
        waiting.cancel()
        await asyncio.wait([waiting])
        release.set()
        assert [await first, await box.call("count")] == [1, 2]

        began.clear()
        spin = asyncio.create_task(box.eval("api.hold(); for (;;);"))
        await began.wait()
        spin.cancel()
        assert await box.call("count") == 1

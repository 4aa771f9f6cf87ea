"""Sandboxes share one fork server, survive a fork and shortages, and leave nothing behind."""

import asyncio
import gc
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookrun.supervisor import BlockingSandbox, Sandbox, evaluate
from support import shortages
from support.sandboxes import command, run_program, worker_of
from support.workers import is_running, parent_of, process_status


def until_gone(*pids):
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


async def test_many_at_once_share_one_fork_server(box):
    boxes = [Sandbox(f"export const n = () => {n}", timeout=30) for n in range(20)]
    with ThreadPoolExecutor(8) as pool:
        evaluated = pool.map(lambda n: evaluate("n", {"n": n}, timeout=30), range(40))
        assert await asyncio.gather(*(each.call("n") for each in boxes)) == list(range(20))
        assert list(evaluated) == list(range(40))
        assert pool.submit(asyncio.run, boxes[3].call("n")).result() == 3
    pids = {worker_of(each) for each in [box, *boxes]}
    assert (len(pids), len(set(map(parent_of, pids)))) == (21, 1)
    assert {process_status(pid)["NoNewPrivs"] for pid in pids} == {"1"}
    await asyncio.gather(*(each.close() for each in boxes))
    assert list(filter(is_running, pids)) == [worker_of(box)]


def test_a_sandbox_that_is_dropped_ends_even_if_its_function_holds_it():
    class Agent:
        def __init__(self):
            self.box = BlockingSandbox(functions=[self.tool], timeout=30)

        def tool(self):
            return worker_of(self.box)

    pid = Agent().box.eval("api.tool()")
    gc.collect()
    until_gone(pid)


def test_use_loads_no_database_and_no_http_client():
    program = """
        from hookrun.supervisor import BlockingSandbox, Sandbox, evaluate
        box = BlockingSandbox(functions={"f": lambda: 1}, timeout=30)
        box.eval("console.log(await api.f(), (1).toLocaleString('de')); fetch('x:').catch(String)")
        box.types(), evaluate("1", timeout=30)
        heavy = "sqlite3 _sqlite3 sqlite_utils httpx httpcore h11 anyio quickjs pydantic".split()
        print(*[name for name in heavy if name in sys.modules])
        BlockingSandbox(hosts=["localhost"]).start()
        print("httpcore" in sys.modules, "sqlite3" in sys.modules)
    """
    assert run_program(program) == "\nTrue False\n"


LEFT_OPEN = """
    import asyncio, os, threading
    from pathlib import Path
    from hookrun.supervisor import BlockingSandbox, Sandbox, evaluate
    from support.sandboxes import worker_of
    from support.workers import parent_of

    idle, other, began = BlockingSandbox(), Sandbox(), threading.Event()
    busy = BlockingSandbox(functions={"began": began.set}, timeout=600)
    idle.start(), asyncio.run(other.start()), evaluate("1", timeout=30)

    def spin():
        try:
            busy.eval("await api.began(); for (;;);")
        except Exception:
            pass

    threading.Thread(target=spin, daemon=True).start()
    began.wait()
    server = parent_of(worker_of(idle))
    print(server, Path(f"/proc/{server}/task/{server}/children").read_text(), flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [False, True])
def test_the_end_of_the_application_leaves_nothing(tmp_path, killed):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command(LEFT_OPEN), cwd=tmp_path, env=environment, **pipes) as program:
        pids = [int(pid) for pid in program.stdout.readline().split()]
        if killed:
            program.kill()
        assert program.communicate()[1] == b""
    assert len(pids) >= 4
    if killed:
        until_gone(*pids)
    assert not any(map(is_running, pids))
    assert not list(tmp_path.iterdir())


def test_an_exit_handler_can_still_use_one():
    program = """
        import atexit
        atexit.register(lambda: print(box.eval("1"), evaluate("2", timeout=30), box.close()))
        from hookrun.supervisor import BlockingSandbox, evaluate
        box = BlockingSandbox(timeout=30)
        box.start()
    """
    assert run_program(program) == "1 2 None\n"


@pytest.mark.parametrize(
    "leaving", ["sys.exit()", "box.close(); del box; gc.collect(); sys.exit()"]
)
def test_a_fork_starts_afresh_and_disturbs_nothing(leaving):
    program = f"""
        import asyncio, gc, os, warnings
        from pathlib import Path
        from hookrun.supervisor import BlockingSandbox, Sandbox, evaluate
        from support.sandboxes import worker_of
        from support.workers import parent_of

        def channels():
            links = [os.readlink(each) for each in Path("/proc/self/fd").iterdir() if each.exists()]
            kinds = "socket:", "pipe:", "anon_inode:[eventpoll]"
            return {{link for link in links if link.startswith(kinds)}}

        warnings.filterwarnings("ignore", ".*multi-threaded")
        before, source = channels(), "let n = 0; export const count = () => ++n"
        box, other, unused = BlockingSandbox(source), Sandbox(source), BlockingSandbox(source)
        counts = lambda: (box.call("count"), asyncio.run(other.call("count")), evaluate("7"))
        counts(), unused.call("count")
        # A socket that is being made at the very instant of a fork cannot be known to the child.
        server = parent_of(worker_of(box))
        while len(Path(f"/proc/{{server}}/task/{{server}}/children").read_text().split()) < 5:
            os.sched_yield()
        if (child := os.fork()) == 0:
            print(channels() - before, *counts())
            {leaving}
        assert os.waitpid(child, 0)[1] == 0
        print(*counts(), unused.call("count"))
    """
    assert run_program(program) == "set() 1 1 7\n2 2 7 2\n"


def walk_through(kind):
    def use():
        with BlockingSandbox("export const f = () => api.f()", functions=[f], timeout=30) as box:
            assert box.call("f") == box.call("f") == evaluate("1", timeout=30)

    def f():
        return 1

    shortage = getattr(shortages, kind)
    assert shortages.until_it_works(shortage, None, use) > 0
    # Again, now that the loop and the fork server are there.
    shortages.until_it_works(shortage, None, use)


@pytest.mark.parametrize("kind", ["descriptors", "threads"])
def test_a_shortage_is_an_error_that_passes(kind):
    shortages.in_child(walk_through, kind)

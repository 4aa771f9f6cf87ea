"""Python code inside a real worker, trying things on files and processes that the test made."""

import os
import re
import resource
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hookrun.protocol.errors import HookError
from hookrun.sandbox_worker import jail, landlock, seccomp
from support.rogue import allow_rogues
from support.workers import Inbox, open_factory, process_status, start, start_rogue

AS_NOBODY = """
import multiprocess.popen_fork  # The interpreter may live where nobody cannot read.
engine = program.Engine()
program.Engine = lambda: engine
os.setgroups([]); os.setgid(65534); os.setuid(65534)
"""
WITHOUT = """
from hookrun.sandbox_worker import landlock, seccomp
def absent(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
"""
WITHOUT_LANDLOCK = WITHOUT + "landlock.deny_all = absent\n"
WITHOUT_SECCOMP = WITHOUT + "seccomp.allow_only_listed = absent\n"

ATTEMPT = """
outcomes = {{}}
for name, code in {attempts!r}.items():
    try:
        eval(code)
        outcomes[name] = "allowed"
    except (OSError, ValueError, MemoryError) as error:
        outcomes[name] = type(error).__name__
send("Exit", load, output=outcomes)
"""


@pytest.fixture
def file_attempts():
    """In a folder that any user may change, so that only confinement can refuse."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "file")
        file.write_text("private")
        file.chmod(0o666)
        os.chmod(folder, 0o777)
        yield {
            "create": f"os.mkdir({folder!r} + '/new')",
            "rename": f"os.rename({str(file)!r}, {folder!r} + '/moved')",
            "delete": f"os.unlink({str(file)!r})",
            # Closing a stream first makes room under the limit on descriptors.
            "read": f"os.close(0), open({str(file)!r})",
            "list": f"os.close(1), os.listdir({folder!r})",
            "exec": "os.close(2), os.execv('/bin/true', ['true'])",
        }
        assert os.listdir(folder) == ["file"]


async def attempt(factory, attempts):
    worker, inbox = await start_rogue(factory, ATTEMPT.format(attempts=attempts))
    return worker, await inbox.output()


async def require(factory, layer):
    confinement = await factory.confinement()
    if not getattr(confinement, layer):
        pytest.skip(" ".join(confinement.missing))


@pytest.mark.parametrize("user", ["ours", "nobody"])
async def test_a_worker_can_reach_nothing(monkeypatch, tmp_path, file_attempts, user):
    if user == "nobody" and os.geteuid() != 0:
        user = "ours"  # Which is not root either.
    allow_rogues(monkeypatch, tmp_path, AS_NOBODY if user == "nobody" else "")
    attempts = file_attempts | {
        "stat": f"os.stat({str(tmp_path)!r})",
        "network socket": "socket.socket()",
        "unix socket": "socket.socket(socket.AF_UNIX)",
        "pass a descriptor": "connection.sendmsg([b''])",
        "fork": "os.fork() or os._exit(0)",
        "executable memory": "mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC)",
    }
    async with open_factory() as factory:
        await require(factory, "seccomp")
        idle = await factory.spawn(32, Inbox())
        attempts["signal the fork server"] = f"os.kill({process_status(idle.pid)['PPid']}, 0)"
        attempts["signal a sibling"] = f"os.kill({idle.pid}, 0)"
        worker, outcomes = await attempt(factory, attempts)
        assert outcomes == dict.fromkeys(attempts, "PermissionError")
        status = process_status(worker.pid)
        assert int(status["Uid"].split()[0]) == (65534 if user == "nobody" else os.getuid())
        assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")


async def test_landlock_alone_guards_files(monkeypatch, tmp_path, file_attempts):
    allow_rogues(monkeypatch, tmp_path, WITHOUT_SECCOMP)
    async with open_factory() as factory:
        await require(factory, "landlock")
        _, outcomes = await attempt(factory, file_attempts | {"control": "os.getppid()"})
        assert outcomes == dict.fromkeys(file_attempts, "PermissionError") | {"control": "allowed"}
        confinement = await factory.confinement()
        assert not confinement.seccomp
        assert [line[:14] for line in confinement.missing] == ["seccomp is off"]


async def test_landlock_alone_guards_the_sockets_that_this_kernel_lets_it(monkeypatch, tmp_path):
    allow_rogues(monkeypatch, tmp_path, WITHOUT_SECCOMP)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as named,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        # By the version of Landlock that brought the right.
        since = {4: tcp, 9: named, 10: udp}
        attempts = {
            str(version): f"os.close({stream}), socket.socket({server.family:d}, {server.type:d})"
            f".connect({server.getsockname()!r})"
            for stream, (version, server) in enumerate(since.items())
        }
        async with open_factory() as factory:
            await require(factory, "landlock")
            _, outcomes = await attempt(factory, attempts)
    has = landlock._ask_version()
    assert outcomes == {str(v): "PermissionError" if has >= v else "allowed" for v in since}


async def test_a_missing_layer_is_fatal_when_required(monkeypatch, tmp_path):
    allow_rogues(monkeypatch, tmp_path, WITHOUT_LANDLOCK)
    async with open_factory(require_confinement=True) as factory:
        assert not (await factory.confinement()).landlock
        with pytest.raises(HookError, match=r"Landlock is off.*require_confinement") as raised:
            await factory.spawn(32, Inbox())
    assert raised.value.code == "host.confinement_unavailable"


async def test_a_worker_that_gets_fewer_layers_than_promised_runs_nothing(monkeypatch, tmp_path):
    fail_after_probe = """
from hookrun.sandbox_worker import fork_server
probe = fork_server._probe_confinement
def probe_then_break():
    found = probe()
    landlock.deny_all = seccomp.allow_only_listed = absent
    return found
fork_server._probe_confinement = probe_then_break
"""
    allow_rogues(monkeypatch, tmp_path, WITHOUT + fail_after_probe)
    async with open_factory() as factory:
        await require(factory, "seccomp")
        worker, inbox = await start_rogue(factory, "loaded()")
        assert await inbox.messages.get() == await worker.wait()
        assert "could not confine itself" in inbox.deaths[0].description


async def test_a_worker_inherits_nothing_and_has_limits(monkeypatch, tmp_path):
    allow_rogues(monkeypatch, tmp_path)
    monkeypatch.setenv("API_TOKEN", "hunter2")
    for name in "LD_LIBRARY_PATH", "PYTHONHOME":
        monkeypatch.delenv(name, raising=False)
    with open(tmp_path / "held", "w") as held:
        os.set_inheritable(held.fileno(), True)
        async with open_factory() as factory:
            await factory.spawn(32, Inbox())
            worker, inbox = await start_rogue(factory, "send('Exit', load, output=[*os.environ])")
            assert await inbox.output() == ["TZ"]
            proc = Path(f"/proc/{worker.pid}")
            assert (proc / "environ").read_bytes() == b""
            assert os.readlink(proc / "cwd") == "/"
            targets = sorted(os.readlink(fd).partition(":")[0] for fd in (proc / "fd").iterdir())
            assert targets == ["/dev/null"] * 3 + ["socket"]
            assert resource.prlimit(worker.pid, resource.RLIMIT_CORE) == (0, 0)

            _, outcomes = await attempt(
                factory, {"small": "bytes(1 << 26)", "huge": "bytes(1 << 30)"}
            )
            assert outcomes == {"small": "allowed", "huge": "MemoryError"}


async def test_the_engine_works_confined_and_knows_the_time_zone(monkeypatch):
    has_zone_files = Path("/usr/share/zoneinfo/Asia/Kolkata").exists()
    monkeypatch.setenv("TZ", "Asia/Kolkata" if has_zone_files else "IST-5:30")
    source = """
        const recurse = () => recurse() + 1;
        try { recurse(); } catch {}
        const facts = [new Date(0).getTimezoneOffset(), new URL("http://bücher.example/").host];
        throw new Error(facts.join(" "));
    """
    async with open_factory() as factory:
        _, inbox = await start(factory, source)
        assert "-330 xn--bcher-kva.example" in (await inbox.messages.get()).failure.message


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_system_call_numbers_match_the_kernel_headers(machine, header):
    folders = [Path("/usr/include"), Path(f"/usr/include/{machine}-linux-gnu")]
    path = next((folder / header for folder in folders if (folder / header).exists()), None)
    if path is None:
        pytest.skip("the kernel's headers are not installed")
    defined = dict(re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text()))
    defined.setdefault("newfstatat", defined.get("fstatat"))
    column, _ = seccomp.MACHINES[machine]
    guarded = {name: call.numbers for name, call in jail.GUARDED.items()}
    listed = seccomp.ALLOWED | seccomp.ALLOWED_WITHOUT_EXEC | jail.ALLOWED | guarded
    assert {name: numbers[column] for name, numbers in listed.items()} == {
        name: int(defined[name]) if name in defined else None for name in listed
    }

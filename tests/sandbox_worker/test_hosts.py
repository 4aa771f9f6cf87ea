"""Plugins and ffmpeg start under the interpreters and service managers that people have."""

import errno
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from hookrun.sandbox_worker import seccomp
from support.media import needs_ffmpeg, open_studio

pytestmark = needs_ffmpeg

APPLICATION = """
import asyncio, json, pathlib, sys
from hookrun.sandbox_worker import kernel, seccomp
sys.path.append(sys.argv[1])
from support.media import open_studio

async def main():
    async with open_studio(pathlib.Path.cwd()) as desk:
        found = await desk.host.doctor(".")
        available = await desk.command("return ffmpeg.available")
        print(json.dumps([available, found.ffmpeg.problem, found.confinement.landlock]))

kernel.prctl(38, 1)
seccomp.install(bytes.fromhex(sys.argv[2]))
asyncio.run(main())
"""
NUMBERS = {"capset": (126, 91), "setpriority": (141, 140), "landlock": (444, 444)}
KILL, REFUSE = 0x8000_0000, 0x5_0000 | errno.EPERM


def forbidding(names, action):
    """As systemd's `SystemCallFilter=~`, which kills unless it is given an error number."""
    column, _ = seccomp.MACHINES[seccomp.MACHINE]
    program = [(0x20, 0, 0, 0)]
    for name in names:
        program += [(0x15, 0, 1, NUMBERS[name][column]), (0x06, 0, 0, action)]
    return b"".join(struct.pack("HBBI", *each) for each in [*program, (0x06, 0, 0, 0x7FFF_0000)])


@pytest.mark.parametrize(
    ("names", "action"),
    [(["capset", "setpriority"], KILL), (["capset", "setpriority"], REFUSE), (["landlock"], KILL)],
)
def test_under_a_system_call_filter(tmp_path, names, action):
    arguments = Path(__file__).parents[1], forbidding(names, action).hex()
    printed = subprocess.check_output([sys.executable, "-c", APPLICATION, *arguments], cwd=tmp_path)
    available, problem, landlock = json.loads(printed)
    assert (available, problem) == (True, None)
    assert not (landlock and "landlock" in names)


async def test_a_python_that_needs_a_library_path(tmp_path, monkeypatch):
    mapped = Path("/proc/self/maps").read_text().split()
    if not (libc := next((path for path in mapped if path.endswith("/libc.so.6")), None)):
        pytest.skip("needs glibc")
    # This interpreter, asking for its C library by a name that only one folder has.
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libq.so.6").symlink_to(libc)
    (python := tmp_path / "venv/bin/python").parent.mkdir(parents=True)
    for name in "lib", "pyvenv.cfg":
        (tmp_path / "venv" / name).symlink_to(Path(sys.prefix, name))
    python.write_bytes(Path(sys.executable).read_bytes().replace(b"libc.so.6\0", b"libq.so.6\0"))
    python.chmod(0o755)
    assert subprocess.run([python, "-V"], capture_output=True, check=False).returncode == 127
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join(["lib", f"{sys.base_prefix}/lib"]))
    monkeypatch.setenv("PYTHONHOME", sys.base_prefix)
    async with open_studio(tmp_path) as desk:
        assert await desk.command("return ffmpeg.available")

import shutil
from contextlib import suppress
from pathlib import Path

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def running(name):
    """The pids of this process's children that run one of `sandbox_worker.programs`."""
    found = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            for pid in (thread / "children").read_text().split():
                with suppress(OSError):
                    if f"programs.{name}".encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                        found.append(pid)
    return found

"""For tests of sandboxes."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from hookrun.supervisor import HookError


def failure(action, *args, **keywords):
    with pytest.raises(HookError) as raised:
        action(*args, **keywords)
    return worded(raised.value)


def worded(error):
    """Whoever uses a sandbox has neither of these."""
    assert error.plugin_id is None
    assert "plugin" not in error.message.lower()
    assert "hookctl" not in error.message
    return error


def worker_of(box):
    return box._started()._vm.pid


def command(program):
    preamble = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
    return [sys.executable, "-X", "dev", "-c", preamble + textwrap.dedent(program)]


def run_program(program):
    """What it prints. It must draw no warning."""
    done = subprocess.run(
        command(program), capture_output=True, text=True, timeout=100, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout

"""Node, with the packages that plugin authors build with."""

import shutil
import subprocess
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[2] / "fixtures"

needs_node = pytest.mark.skipif(
    not (shutil.which("node") and (FIXTURES / "node_modules").is_dir()),
    reason="needs Node and `npm install --prefix fixtures`",
)


def node(*arguments, stdin=None):
    done = subprocess.run(
        ["node", *arguments], cwd=FIXTURES, input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout

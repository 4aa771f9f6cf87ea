"""Node, with the packages that plugin authors build with."""

import json
import re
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


def type_errors(folder, files, lib="es2022"):
    """What `tsc --strict` says of these files, by file and line."""
    for name, text in files.items():
        (folder / name).write_text(text)
    options = {"strict": True, "noEmit": True, "lib": lib.split(), "types": []}
    options |= {"target": "es2022", "module": "esnext", "moduleResolution": "bundler"}
    project = {"compilerOptions": options, "files": list(files)}
    (folder / "tsconfig.json").write_text(json.dumps(project))
    command = ["node", FIXTURES / "node_modules/.bin/tsc", "--pretty", "false"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    errors = re.findall(r"^(\S+)\((\d+),\d+\): error (.*(?:\n .*)*)", done.stdout, re.MULTILINE)
    assert bool(errors) == bool(done.returncode), done.stdout + done.stderr
    return {f"{name}:{line}": message for name, line, message in errors}

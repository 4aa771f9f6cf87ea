"""Workers that run Python, as if a guest had broken out of the engine.

    allow_rogues(monkeypatch, tmp_path)    # before the fork server starts
    source = rogue('''
        loaded("beforeCreate")
        entry = receive()
        connection.sendall(b"garbage")
    ''')

A worker whose bundle is such a `source` runs the script, confined like any other. Every other
bundle gets the real engine, so rogues and healthy plugins can share a supervisor. A script cannot
import; `support.rogue_server.run_script` lists the names it is given. When it ends, the worker
waits to be killed.
"""

import textwrap
import uuid

from hookrun.supervisor.workers import launch

MARK = "#!python"


def rogue(script):
    return f"{MARK}\n{textwrap.dedent(script)}"


def allow_rogues(monkeypatch, folder, prelude=""):
    """`prelude` is Python that the fork server runs first, to stand in for another machine."""
    name = f"rigged_{uuid.uuid4().hex}"
    (folder / name).mkdir()
    (folder / name / f"{name}.py").write_text(
        f"from support.rogue_server import *\n{textwrap.dedent(prelude)}"
    )
    monkeypatch.syspath_prepend(folder / name)
    monkeypatch.setattr(launch, "PROGRAM", name)

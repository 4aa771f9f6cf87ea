"""How the fork server is started: with our import paths and time zone, and nothing else of ours."""

import asyncio
import os
import site
import socket
import sys

# Named and never imported, so that the engine stays out of the application.
PROGRAM = "hookrun.sandbox_worker.fork_server"

# -I leaves out the user's site folder, whose .pth files an editable install there depends on.
_BOOT = """\
import importlib, site, sys
program, argument, user_site, *paths = sys.argv[1:]
if user_site: site.addsitedir(user_site)
sys.path[:] = paths
importlib.import_module(program).main(argument)
"""


def python_command(program: str, argument: str) -> list[str]:
    """Calls `main(argument)` of the module named `program`, in an isolated interpreter."""
    user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else ""
    # An entry that names no file may be the key to an import hook, and must stay as it is.
    paths = [os.path.abspath(p) if os.path.exists(p or os.curdir) else p for p in sys.path]
    return [sys.executable, "-I", "-c", _BOOT, program, argument, user_site, *paths]


async def launch(control: socket.socket) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *python_command(PROGRAM, os.environ.get("TZ", ":/etc/localtime")),
        stdin=control.fileno(),
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        env={},
        cwd="/",
        start_new_session=True,  # Ctrl-C on the application's terminal is for the application.
    )

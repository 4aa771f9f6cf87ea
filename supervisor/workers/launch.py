"""How the fork server is started: with our import paths and time zone, and nothing else of ours."""

import asyncio
import os
import site
import socket
import sys

# Named and never imported, so that the engine stays out of the application.
PROGRAM = "hookrun.sandbox_worker.main"

# -I leaves out the user's site folder, whose .pth files an editable install there depends on.
_BOOT = """\
import importlib, site, sys
program, time_zone, user_site, *paths = sys.argv[1:]
if user_site: site.addsitedir(user_site)
sys.path[:] = paths
importlib.import_module(program).main(time_zone)
"""


async def launch(control: socket.socket) -> asyncio.subprocess.Process:
    time_zone = os.environ.get("TZ", ":/etc/localtime")
    user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else ""
    # An entry that names no file may be the key to an import hook, and must stay as it is.
    paths = [os.path.abspath(p) if os.path.exists(p or os.curdir) else p for p in sys.path]
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-c", _BOOT, PROGRAM, time_zone, user_site, *paths),
        stdin=control.fileno(),
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        env={},
        cwd="/",
        start_new_session=True,  # Ctrl-C on the application's terminal is for the application.
    )

"""How the fork server and the jail start: with what Python needs, and nothing else of ours."""

import os
import site
import sys

# Named and never imported, so that the engine stays out of the application.
PROGRAM = "hookrun.sandbox_worker.fork_server"

# -s leaves out the user's site folder, whose .pth files an editable install there depends on.
_BOOT = """\
import importlib, site, sys
program, argument, user_site, *paths = sys.argv[1:]
if user_site: site.addsitedir(user_site)
sys.path[:] = paths
importlib.import_module(program).main(argument)
"""


def python_command(program: str, argument: str) -> list[str]:
    """Calls `main(argument)` of the module named `program`. Run it in `python_environment()`."""
    user_site = site.getusersitepackages() if site.ENABLE_USER_SITE else ""
    # An entry that names no file may be the key to an import hook, and must stay as it is.
    paths = [os.path.abspath(p) if os.path.exists(p or os.curdir) else p for p in sys.path]
    return [sys.executable, "-s", "-P", "-c", _BOOT, program, argument, user_site, *paths]


def python_environment() -> dict[str, str]:
    """Where an interpreter that was moved, or built outside the system, finds its own parts."""
    return {
        # The child works in another folder. The loader expands entries such as `$ORIGIN` itself.
        name: ":".join(p if p.startswith("$") else os.path.abspath(p) for p in value.split(":"))
        for name in ("LD_LIBRARY_PATH", "PYTHONHOME")
        if (value := os.environ.get(name))
        and not (name == "PYTHONHOME" and sys.flags.ignore_environment)
    }

"""Finds an application by a name such as `shop:app`."""

import os
import sys
import traceback
from importlib import import_module, invalidate_caches
from types import ModuleType

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.app.declarations import App


def load_app(name: str, folder: str | os.PathLike[str] = ".") -> App:
    """Import `MODULE:NAME`. `folder` goes first on `sys.path`, and stays for later imports."""
    module_name, _, attribute = name.partition(":")
    if not all(word.isidentifier() for word in f"{module_name}.{attribute}".split(".")):
        advice = f"Name the application as MODULE:NAME, such as shop:app, and not as {name!r}."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    module = _imported(module_name, os.path.abspath(folder))
    found: object = module
    for word in attribute.split("."):
        found = getattr(found, word, None)
    if isinstance(found, App):
        return found
    what = "does not exist" if found is None else f"is a {type(found).__name__}, not hookrun's App"
    apps = [key for key, value in vars(module).items() if isinstance(value, App)]
    advice = f"Did you mean {module_name}:{apps[0]}?" if apps else "The module holds no App."
    raise HookError(HostCode.APP_NOT_LOADED, f"{name} {what}. {advice}")


def _imported(name: str, folder: str) -> ModuleType:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    invalidate_caches()
    try:
        return import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            hint = " Leave out the `.py`." if name.endswith(".py") else ""
            problem = f"There is no module {name} in {folder}, or on Python's path.{hint}"
            raise HookError(HostCode.APP_NOT_LOADED, problem) from None
        frames = traceback.extract_tb(error.__traceback__)[2:]
        places = [f"    at {f.name} ({f.filename}:{f.lineno})" for f in frames if f.line]
        raise HookError(
            HostCode.APP_NOT_LOADED,
            f"Importing {name} raised {type(error).__name__}: {error}",
            details={"stack": "\n".join(reversed(places))},
        ) from error

"""Where things live in a home folder."""

import os
from pathlib import Path
from typing import Final

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

DATABASE_VARIABLE: Final = "HOOKRUN_DATABASE"
KEY_FILE_VARIABLE: Final = "HOOKRUN_SECRET_KEY_FILE"
SETTINGS_VARIABLE: Final = "HOOKRUN_SETTINGS_FILE"


def chosen_database(database: str | None) -> str:
    """A cluster's URL, or nothing for a home that has a database of its own."""
    return os.environ.get(DATABASE_VARIABLE, "") if database is None else database


def _named_settings_file() -> Path | None:
    """One that is mounted read-only, apart from a home that starts empty."""
    if not (named := os.environ.get(SETTINGS_VARIABLE)):
        return None
    if not os.path.exists(file := Path(os.path.expanduser(named)).absolute()):
        problem = f"{SETTINGS_VARIABLE} names {file}, which does not exist."
        raise HookError(HostCode.INVALID_SETTINGS, problem)
    return file


class Home:
    def __init__(self, root: str | os.PathLike[str], database: str | None = None) -> None:
        self.database = chosen_database(database)
        named = self.database and os.environ.get(KEY_FILE_VARIABLE)
        self.shared_key = Path(os.path.expanduser(named)).absolute() if named else None
        self.root = Path(os.path.expanduser(root)).absolute()
        self.own_settings_file = self.root / "hookrun.toml"
        # A home that turns the environment's database down, as a trial's does, stands alone.
        self.settings_file = (database != "" and _named_settings_file()) or self.own_settings_file
        self.control_socket = self.root / "control.sock"
        self.secret_key = self.shared_key or self.root / "secret.key"
        self.packages = self.root / "packages"
        self.plugin_data = self.root / "data"
        self.staging = self.root / "staging"
        self.inbox = self.root / "inbox"
        self.logs = self.root / "logs"

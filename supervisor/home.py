"""Where things live in a home folder."""

import os
from pathlib import Path


class Home:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.expanduser(root)).absolute()
        self.settings_file = self.root / "hookrun.toml"
        self.control_socket = self.root / "control.sock"
        self.secret_key = self.root / "secret.key"
        self.packages = self.root / "packages"
        self.plugin_data = self.root / "data"
        self.staging = self.root / "staging"
        self.inbox = self.root / "inbox"
        self.logs = self.root / "logs"

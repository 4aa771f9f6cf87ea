"""The home in `fixtures/home-0.1.0`, which holds something of everything."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from support.clock import ManualClock

FIXTURE = Path(__file__).parents[2] / "fixtures" / "home-0.1.0"
KEPT = ["Sorted", "s3cret", {"value": {"n": 7}, "version": 1}, "kept"]


class ReleasedHome:
    def __init__(self, folder):
        self.home, self.downloads = folder / "home", folder / "downloads"
        for name, text in json.loads(self._read("files.json")).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode("latin-1"))
        with closing(sqlite3.connect(self.home / "hookrun.db")) as db:
            db.executescript(self._read("database.sql"))
        self.listed = json.loads(self._read("listed.json"))
        self.told = []
        # By then its retries are due.
        self.clock = ManualClock(self.listed["tasks"][-1]["updated_at"] / 1000 + 3600)
        self.adapters = {"clock": self.clock, "commands": {"app.world.tell": self.told.append}}

    def _read(self, name):
        text = (FIXTURE / name).read_text()
        return text.replace("/tmp/hookrun-0.1.0/downloads", str(self.downloads))

"""Each test runs twice: on the locked archives, and on builtins of our own that act like them."""

import hashlib
import json
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from hookrun.supervisor import Supervisor
from hookrun.supervisor.plugins.builtins import load_builtins
from support.node import FIXTURES
from support.packages import Key, moext, settings_of
from support.plugins import write_plugin

LOCKED = {
    "resolver": "motrix.url-resolver",
    "page-scraper": "motrix.scraper-hook",
    "template": "motrix.filename-template",
}
FETCHES = {"hooks": {"beforeCreate": "pre-resolve"}, "permissions": ["http"]}
OURS = {
    "resolver": {
        **FETCHES,
        "commands": ["resolve"],
        "hostPermissions": ["https://commons.wikimedia.org/*"],
    },
    "page-scraper": {
        **FETCHES,
        "contributes": settings_of(maxBodyBytes={"type": "integer", "default": 512 * 1024}),
    },
    "template": {
        "hooks": {"beforeFinalize": "pre-resolve"},
        "contributes": settings_of(template={"type": "string", "default": "{{title}}"}),
    },
}


@dataclass
class Builtins:
    ids: dict
    archives: dict
    packages: dict

    @asynccontextmanager
    async def host(self, home, *names, **options):
        """A supervisor with these builtins installed."""
        async with Supervisor(home, settings={"packages": self.packages}, **options) as host:
            for name in names:
                assert (await host.plugins.install(self.archives[name], approve=True)).builtin
            yield host


def locked_builtins(folder):
    lock, archives = load_builtins(None), {}
    signatures = json.loads((FIXTURES / "builtin-signatures.json").read_text())
    for name, plugin_id in LOCKED.items():
        entry = lock[plugin_id]
        data = Path(os.environ["HOOKRUN_BUILTINS"], entry.file).read_bytes()
        assert (len(data), hashlib.sha256(data).hexdigest()) == (entry.size, entry.sha256)
        archives[name] = folder / entry.file
        archives[name].write_bytes(data)
        (folder / f"{entry.file}.sig").write_text(signatures[plugin_id])
    return Builtins(LOCKED, archives, {})


def our_builtins(folder):
    key, ids, archives, entries = Key(), {}, {}, {}
    for name, manifest in OURS.items():
        plugin_id = ids[name] = f"official.{name}"
        source = (FIXTURES / f"builtins/{name}.js").read_text()
        archives[name] = moext(write_plugin(folder, plugin_id, source, **manifest), key)
        data = archives[name].read_bytes()
        entries[plugin_id] = {
            "tag": f"{plugin_id}@1.0.0",
            "version": "1.0.0",
            "file": f"{plugin_id}-1.0.0.moext",
            "sha256": hashlib.sha256(data).hexdigest(),
            "size": len(data),
        }
    lock = folder / "lock.json"
    lock.write_text(json.dumps({"plugins": entries}))
    return Builtins(ids, archives, {"builtin_lock": str(lock), "builtin_keys": [key.public]})


@pytest.fixture(
    scope="session",
    params=[our_builtins, pytest.param(locked_builtins, marks=pytest.mark.builtins)],
    ids=["ours", "locked"],
)
def builtins(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("builtins"))

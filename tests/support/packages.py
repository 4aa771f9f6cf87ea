"""Releases, keys and crashed homes, for tests of installing."""

import base64
import json
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.store import DATABASE_NAME
from hookrun.supervisor import HookError, Supervisor
from hookrun.supervisor.plugins.archive import write_archive
from hookrun.supervisor.plugins.package_files import POINTER, read_tree
from support.plugins import write_plugin
from support.postgres import database_url, sql

ID = "acme.tool"


def release(parent, version="1.0.0", source="", *, plugin_id=ID, commands=(), **manifest):
    """A plugin's folder. Its command `version` answers from the bundle."""
    answer = f"commands.register('{plugin_id}.version', () => {json.dumps(version)});"
    return write_plugin(
        parent / version,
        plugin_id,
        answer + source,
        commands=["version", *commands],
        version=version,
        **manifest,
    )


def settings_of(**properties):
    """A manifest's `contributes`, declaring these settings."""
    return {"configuration": {"schema": {"type": "object", "properties": properties}}}


def moext(folder, key=None):
    path = folder.parent / f"{folder.name}.moext"
    path.write_bytes(write_archive(read_tree(folder)))
    if key:
        Path(f"{path}.sig").write_bytes(key.sign(path.read_bytes()))
    return path


def running(host, plugin_id=ID):
    return host.call(f"{plugin_id}.version")


async def refusal(call):
    with pytest.raises(HookError) as caught:
        await call
    return caught.value


def package_folders(home, plugin_id=ID):
    return {path.name for path in (home / "packages").glob(f"{plugin_id}/*")}


def folders_of(plugin):
    """What `package_folders` gives for one whole version. A node has no pointer to it."""
    return {plugin.digest} if database_url() else {plugin.digest, POINTER}


class Key:
    def __init__(self):
        self._key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
        self.private = self._key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        info = serialization.PublicFormat.SubjectPublicKeyInfo
        self.public = self._key.public_key().public_bytes(pem, info).decode()

    def sign(self, archive):
        return base64.b64encode(self._key.sign(archive)) + b"\n"


class _Snapshots(Effects):
    """Copies the home as a crash would leave it, in each state of an install."""

    def __init__(self, home, into):
        self.home, self.into, self.watching = home, into, False

    def commit(self, connection):
        super().commit(connection)
        if self.watching:
            ((state,),) = sql(self.home, "SELECT state FROM installations")
            # Some other commit may come while the row is still the old version's.
            if state != "active" or (self.into / "published").exists():
                self._copy(state)

    def rename(self, src, dst, **folders):
        super().rename(src, dst, **folders)
        if self.watching and Path(dst).name == POINTER:
            self._copy("published")

    def _copy(self, state):
        if not (copy := self.into / state).exists():
            shutil.copytree(self.home / "packages", copy / "packages")
            sql(self.home, "VACUUM INTO ?", str(copy / DATABASE_NAME))


async def crashed_upgrades(into, key):
    """Homes, named by state, whose upgrade from 1.0.0 to a signed 2.0.0 was cut short."""
    home = into / "home"
    effects = _Snapshots(home, into)
    settings = {"packages": {"trusted_keys": [key.public]}}
    async with Supervisor(home, settings=settings, effects=effects) as host:
        await host.plugins.install(release(into / "source"), approve=True)
        newer = moext(release(into / "source", "2.0.0", permissions=["notify"]), key)
        effects.watching = True
        await host.plugins.install(newer, approve=True)
        effects.watching = False
    # Recovery must need neither the source nor a new approval.
    shutil.rmtree(into / "source")


def shut_the_gate(home):
    """Leave an installation that no start can recover."""
    sql(
        home,
        """INSERT INTO installations
               (plugin_id, id, version, state, mutation_id, lock, lock_digest, updated_at)
           VALUES ('a.b', '1', '', 'queued', '', '', '', 0)""",
    )

"""A plugin's files in the home.

    packages/<id>/<digest>.moext   the verified archive, kept until its install settles
    packages/<id>/<digest>/        the unpacked files, read-only
    packages/<id>/published        the pointer: which installation was published last

`sweep` removes the leftovers of these, and no other name: a home may be a folder that already had
a `packages` of its own.
"""

import hashlib
import os
import re
from pathlib import Path
from typing import Final

from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.installations import PackageLock, lock_digest
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.admission import still_signed
from hookrun.supervisor.plugins.archive import Files, read_archive
from hookrun.supervisor.plugins.installer import BadEvidence
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.threads import in_thread

POINTER: Final = "published"
_POINTER_FORMAT: Final = re.compile(rb"([0-9a-f]{32}) [0-9a-f]{64}\n")
_OURS: Final = re.compile(rf"\.?([0-9a-f]{{64}}(\.moext)?|{POINTER})(\.partial)?|\.partial|\.trial")


def tree_digest(files: Files) -> str:
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(files[name]).digest())
    return digest.hexdigest()


def read_tree(root: Path) -> Files:
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file()
    }


class PackageFiles:
    """Every method blocks, and may be repeated."""

    def __init__(self, home: Home, effects: Effects) -> None:
        self._home = home
        self._effects = effects

    def lay_out_trial(self, plugin_id: str, files: Files) -> Path:
        """A throwaway copy, to load the bundle from before anything is stored."""
        trial = self._prepare(plugin_id) / ".trial"
        trees.remove_tree(self._effects, trial)
        trees.write_tree(self._effects, trial, files, durable=False)
        return trial

    def keep_archive(self, lock: PackageLock, archive: bytes) -> None:
        trees.replace_file(self._effects, self._archive(lock), archive)

    def kept_archive(self, lock: PackageLock) -> bytes:
        with self._archive(lock).open("rb") as stream:
            archive = stream.read(lock.size + 1)
        if hashlib.sha256(archive).hexdigest() != lock.digest:
            raise BadEvidence("its archive is not the one that was approved")
        return archive

    def unpack(self, plugin_id: str, digest: str, archive: bytes) -> None:
        """Leaves an intact copy alone, and replaces a damaged one."""
        files = read_archive(archive)
        folder = self._prepare(plugin_id)
        if read_tree(folder / digest) != files:
            partial = folder / ".partial"
            trees.remove_tree(self._effects, partial)
            trees.write_tree(self._effects, partial, files, durable=True)
            trees.remove_tree(self._effects, folder / digest)
            self._effects.rename(partial, folder / digest)
        trees.sync_folder(self._effects, folder)

    def staged(self, lock: PackageLock) -> str:
        return tree_digest(read_tree(self._home.packages / lock.plugin_id / lock.digest))

    def publish(self, lock: PackageLock) -> None:
        pointer = self._home.packages / lock.plugin_id / POINTER
        trees.replace_file(self._effects, pointer, _pointer_to(lock))

    def published(self, lock: PackageLock) -> bool:
        folder = self._home.packages / lock.plugin_id
        try:
            found = (folder / POINTER).read_bytes()
        except FileNotFoundError:
            return False
        if found == _pointer_to(lock):
            trees.sync_folder(self._effects, folder)
            return True
        other = _POINTER_FORMAT.fullmatch(found)
        if other is None or other[1].decode() == lock.installation_id:
            raise BadEvidence("its pointer is malformed, or names another lock")
        return False

    def plugin_ids(self) -> list[str]:
        root = self._home.packages
        names = os.listdir(root) if root.is_dir() else []
        return [name for name in names if re.fullmatch(PLUGIN_ID, name)]

    def sweep(self, plugin_id: str, active: str | None, *, recorded: bool) -> None:
        """Remove all but the active digest's files. No install of the plugin may be unfinished."""
        folder = self._home.packages / plugin_id
        if not folder.is_dir():
            return
        names = sorted(os.listdir(folder))
        # A database that is older than the folder, or damaged, cannot say what is left over.
        if POINTER in names and (active not in names if active else not recorded):
            names = [name for name in names if name.startswith(".")]
        for name in names:
            if _OURS.fullmatch(name) and not (active and name in (POINTER, active)):
                trees.remove_tree(self._effects, folder / name)
        if not os.listdir(folder):
            self._effects.rmdir(folder)

    def erase(self, plugin_id: str) -> None:
        """Durably remove the plugin's packages and its private files."""
        for parent in (self._home.packages, self._home.plugin_data):
            if parent.is_dir():
                trees.remove_tree(self._effects, parent / plugin_id)
                trees.sync_folder(self._effects, parent)

    def _prepare(self, plugin_id: str) -> Path:
        folder = self._home.packages / plugin_id
        trees.ensure_folder(self._effects, folder.parent)
        trees.ensure_folder(self._effects, folder)
        return folder

    def _archive(self, lock: PackageLock) -> Path:
        return self._home.packages / lock.plugin_id / f"{lock.digest}.moext"


def _pointer_to(lock: PackageLock) -> bytes:
    return f"{lock.installation_id} {lock_digest(lock.encode())}\n".encode()


class PackageStager:
    """The files as the installer sees them: a stager and a publisher that keep off the loop."""

    def __init__(self, files: PackageFiles, settings: PackageSettings) -> None:
        self._files = files
        self._settings = settings

    async def stage(self, lock: PackageLock) -> None:
        await in_thread(self._stage, lock)

    async def staged(self, lock: PackageLock) -> str:
        return await in_thread(self._files.staged, lock)

    async def publish(self, lock: PackageLock) -> None:
        await in_thread(self._files.publish, lock)

    async def published(self, lock: PackageLock) -> bool:
        return await in_thread(self._files.published, lock)

    def _stage(self, lock: PackageLock) -> None:
        archive = self._files.kept_archive(lock)
        if not still_signed(lock, archive, self._settings):
            raise BadEvidence("its signature does not hold under the keys that are trusted now")
        self._files.unpack(lock.plugin_id, lock.digest, archive)

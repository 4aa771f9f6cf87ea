"""A plugin's files in the home.

    packages/<id>/<digest>/         the unpacked files, read-only, for every tenant that has them
    packages/<key>/<digest>.moext   the verified archive, kept until its install settles
    packages/<key>/published        the pointer: which installation was published last

`sweep` removes the leftovers of these, and no other name: a home may be a folder that already had
a `packages` of its own.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Final, TypeVar

from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store.installations import PackageLock, lock_digest
from hookrun.protocol.keys import id_of
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.admission import still_signed
from hookrun.supervisor.plugins.archive import Files, read_archive
from hookrun.supervisor.plugins.installer import BadEvidence
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.locks import KeyedLock
from hookrun.supervisor.tools.threads import in_thread

T = TypeVar("T")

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

    def __init__(self, home: Home, effects: Effects, in_use: Callable[[str], bool]) -> None:
        self._in_use = in_use
        self._home = home
        self._effects = effects

    def keep_archive(self, lock: PackageLock, archive: bytes) -> bytes | None:
        """Returns it if the database is to keep it instead."""
        self._prepare(lock.key)
        trees.replace_file(self._effects, self._archive(lock), archive)
        return None

    def provide(self, lock: PackageLock) -> None:
        """An installed plugin's files are here already."""

    def kept_archive(self, lock: PackageLock) -> bytes:
        archive = self._read_archive(lock)
        if hashlib.sha256(archive).hexdigest() != lock.digest:
            raise BadEvidence("its archive is not the one that was approved")
        return archive

    def unpack(self, plugin_id: str, digest: str, archive: bytes) -> None:
        """Leaves an intact copy alone, and replaces a damaged one."""
        files = read_archive(archive)
        folder = self._prepare(plugin_id)
        if read_tree(folder / digest) != files:
            draft = folder / ".partial"
            trees.remove_tree(self._effects, draft)
            trees.write_tree(self._effects, draft, files, durable=True)
            trees.remove_tree(self._effects, folder / digest)
            self._effects.rename(draft, folder / digest)
        trees.sync_folder(self._effects, folder)

    def staged(self, lock: PackageLock) -> str:
        return tree_digest(read_tree(self._home.packages / lock.plugin_id / lock.digest))

    def publish(self, lock: PackageLock) -> None:
        pointer = self._home.packages / lock.key / POINTER
        trees.replace_file(self._effects, pointer, _pointer_to(lock))

    def published(self, lock: PackageLock) -> bool:
        folder = self._home.packages / lock.key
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

    def sweep(self, key: str, active: str | None, left: Iterable[str], *, recorded: bool) -> None:
        """Remove what the plugin no longer needs. No install of it may be unfinished."""
        own, shared = self._home.packages / key, self._home.packages / id_of(key)
        names = sorted(os.listdir(own)) if own.is_dir() else []
        # A database that is older than the folder, or damaged, cannot say what is left over.
        if POINTER in names and (not (shared / active).exists() if active else not recorded):
            names, left = [name for name in names if name.startswith(".")], ()
        for folder, name in [*((own, name) for name in names), *((shared, name) for name in left)]:
            needed = (active and name in (POINTER, active)) or self._in_use(name)
            if _OURS.fullmatch(name) and not needed:
                trees.remove_tree(self._effects, folder / name)
        for folder in dict.fromkeys([own, shared]):
            if folder.is_dir():
                with os.scandir(folder) as entries:
                    empty = next(entries, None) is None
                if empty:
                    self._effects.rmdir(folder)

    def erase(self, key: str, left: Iterable[str]) -> None:
        """Durably remove the plugin's private files, and its packages if no tenant has them."""
        trees.remove_tree(self._effects, self._home.plugin_data / key)
        self.sweep(key, None, left, recorded=True)
        own, data = self._home.packages / key, self._home.plugin_data / key
        for folder in (own, own.parent, data.parent):
            if folder.is_dir():
                trees.sync_folder(self._effects, folder)

    def erase_tenant(self, tenant: str) -> None:
        assert tenant
        for parent in (self._home.packages, self._home.plugin_data, self._home.logs):
            if parent.is_dir():
                trees.remove_tree(self._effects, parent / tenant)
                trees.sync_folder(self._effects, parent)

    def _prepare(self, key: str) -> Path:
        trees.ensure_folder(self._effects, folder := self._home.packages)
        for name in key.split("/"):
            trees.ensure_folder(self._effects, folder := folder / name)
        return folder

    def _read_archive(self, lock: PackageLock) -> bytes:
        with self._archive(lock).open("rb") as stream:
            return stream.read(lock.size + 1)

    def _archive(self, lock: PackageLock) -> Path:
        return self._home.packages / lock.key / f"{lock.digest}.moext"


def _pointer_to(lock: PackageLock) -> bytes:
    return f"{lock.installation_id} {lock_digest(lock.encode())}\n".encode()


class PackageStager:
    """The files as the installer sees them: a stager and a publisher that keep off the loop."""

    def __init__(self, files: PackageFiles, settings: PackageSettings) -> None:
        self._files = files
        self._settings = settings
        self._folders = KeyedLock()

    async def change(self, key: str, work: Callable[[], T]) -> T:
        """Tenants share the folder of a plugin's id, so their changes to it take turns."""
        async with self._folders.hold(id_of(key)):
            return await in_thread(work)

    async def stage(self, lock: PackageLock) -> None:
        await self.change(lock.key, partial(self._stage, lock))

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

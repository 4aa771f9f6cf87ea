"""A whole home in one gzipped tar file, and back. Everything here blocks.

A backup needs no owner, and stops none. It reads in an order that cannot miss anything:

1. The inbox, before the database: a report's file goes only once it has a row.
2. The database, as of one commit.
3. The key and the plugins' files, after it: each is on disk before a row relies on it. Only an
   install or an uninstall takes such files away, and if one did, the backup starts again.
"""

import gzip
import io
import os
import shutil
import sqlite3
import stat
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Final

from hookrun.journal import inbox
from hookrun.journal.drivers.sqlite import Sqlite
from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store import snapshots
from hookrun.journal.store.folder import RESTORING
from hookrun.journal.store.lock import LOCK_NAME, home_owner
from hookrun.journal.store.reports import is_imported, report_digest
from hookrun.journal.store.schema import is_blank
from hookrun.journal.store.store import DATABASE_NAME, home_errors, lock_home, read_only
from hookrun.journal.writer.failures import storage_cause, storage_errors
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.keys import id_of
from hookrun.supervisor.home import Home

_ATTEMPTS: Final = 5
_BLOCK_BYTES: Final = 1 << 20
_UNREADABLE: Final = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


def back_up(home: Home, file: str) -> None:
    _require_own_database(home)
    effects, target = Effects(), Path(os.path.realpath(file))
    with storage_errors(), closing(read_only(home.root, migrated=False)) as db:
        if is_blank(db) or not (home.root / DATABASE_NAME).exists():
            raise HookError(HostCode.HOME_UNUSABLE, f"{home.root} has never been used as a home.")
        with _failing(f"{file} could not be written"):
            _require_free(home, target)
            for _ in range(_ATTEMPTS):
                with TemporaryDirectory(dir=target.parent, prefix=".hookrun-backup-") as scratch:
                    partial = Path(scratch, "partial")
                    with open(effects.create(partial, 0o600), "wb") as stream:
                        if not _write(home, db, Path(scratch, DATABASE_NAME), stream):
                            continue
                        stream.flush()
                        effects.fsync(stream.fileno())
                    effects.rename(partial, target)
                # Not every volume that takes backups can sync a folder.
                with suppress(OSError):
                    trees.sync_folder(effects, target.parent)
                return
    raise HookError(HostCode.BACKUP_FAILED, "Plugins kept being installed or removed. Try again.")


def restore(home: str | os.PathLike[str], file: str | os.PathLike[str]) -> None:
    """Fill `home`, which must be empty or absent, from a backup. Blocks."""
    places, effects = Home(home), Effects()
    _require_own_database(places)
    root, scratch = places.root, places.root / RESTORING
    with shortages(), home_errors(root), ExitStack() as held:
        if home_owner(root) is None:
            _require_empty(root)
        # Once through before the home is touched, for the checksum at its end.
        with _failing(f"{file} could not be read"):
            for _ in _members(places, Path(file)):
                pass
        held.callback(lock_home(root, 0).release)
        _require_empty(root)
        with _failing(f"{file} could not be unpacked in {root}"):
            trees.remove_tree(effects, scratch)
            held.callback(trees.remove_tree, effects, scratch)
            _unpack(places, Path(file), scratch, effects)
            # The database last: without it, the rest is known to be no whole home.
            for name in sorted(os.listdir(scratch), key=DATABASE_NAME.__eq__):
                effects.rename(scratch / name, root / name)
                trees.sync_folder(effects, root)


def _require_own_database(home: Home) -> None:
    if home.database:
        advice = "A cluster's data is in PostgreSQL. Use pg_dump, and keep the secret key's file."
        raise HookError(HostCode.MISUSE, advice)


def _parts(home: Home) -> set[str]:
    parts = home.own_settings_file, home.secret_key, home.inbox, *_plugin_folders(home)
    return {DATABASE_NAME, *(part.name for part in parts)}


def _plugin_folders(home: Home) -> tuple[Path, ...]:
    return home.packages, home.plugin_data, home.logs


def _require_free(home: Home, target: Path) -> None:
    """A backup replaces nothing but an earlier backup."""
    root = home.root.resolve()
    ours = (*_parts(home), LOCK_NAME, f"{DATABASE_NAME}-wal", f"{DATABASE_NAME}-shm")
    if any(target.is_relative_to(root / name) for name in ours):
        raise HookError(HostCode.INVALID_ARGUMENT, f"{target} is part of the home itself.")
    if not target.exists() or (target.is_file() and not target.stat().st_size):
        return
    if target.is_file():
        with suppress(*_UNREADABLE), tarfile.open(target, "r:gz") as earlier:
            if (first := earlier.next()) and first.name == DATABASE_NAME:
                return
    raise HookError(
        HostCode.INVALID_ARGUMENT, f"{target} exists, and is no backup. Name another file."
    )


def _write(home: Home, db: Sqlite, snapshot: Path, stream: IO[bytes]) -> bool:
    """False if it has to be done again."""
    reports = dict(waiting_reports(home))
    snapshots.take_snapshot(db, snapshot)
    with closing(snapshots.open_snapshot(snapshot)) as copy:
        snapshots.verify_snapshot(copy, home.root / DATABASE_NAME)
        marks = snapshots.installation_marks(copy)
        new = not_imported(home, copy, reports)
    with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
        for path in (snapshot, home.own_settings_file, home.secret_key):
            _add(archive, path.resolve(), path.name)
        for name in new:
            member = tarfile.TarInfo(f"{home.inbox.name}/{name}")
            member.size = len(reports[name])
            archive.addfile(member, io.BytesIO(reports[name]))
        own = {parent / key for parent in _plugin_folders(home) for key in marks}
        # Tenants share a plugin's code, under its id.
        for top in sorted(own | {home.packages / id_of(key) for key in marks}):
            _add_tree(archive, top, home.root)
    return snapshots.installation_marks(db) == marks


def waiting_reports(home: Home) -> Iterator[tuple[str, bytes]]:
    if names := inbox.waiting(home.inbox):
        folder = os.open(home.inbox, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                with suppress(FileNotFoundError):
                    if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                        yield name, inbox.read(folder, name)
        finally:
            os.close(folder)


def not_imported(home: Home, db: Sqlite, reports: dict[str, bytes]) -> dict[str, bytes]:
    folder = os.path.realpath(home.inbox)
    return {
        name: body
        for name, body in reports.items()
        if not is_imported(db, report_digest(folder, name, body))
    }


def _add_tree(archive: tarfile.TarFile, top: Path, root: Path) -> None:
    """Looks again for as long as it finds more, since a rename can move a file behind the walk."""
    added: set[Path] = set()
    for _ in range(_ATTEMPTS):
        found = [path for path in walk(top) if path not in added]
        if not found:
            return
        added.update(path for path in found if _add(archive, path, str(path.relative_to(root))))


def walk(top: Path) -> Iterator[Path]:
    pending = [top]
    while pending:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry))
                elif not entry.is_file(follow_symlinks=False):
                    continue
                yield Path(entry)


def _add(archive: tarfile.TarFile, path: Path, name: str) -> bool:
    """A file of the home is replaced whole or appended to, so what is read of it is consistent."""
    with ExitStack() as opened:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            return False
        opened.callback(os.close, descriptor)
        status, member = os.fstat(descriptor), tarfile.TarInfo(name)
        member.mode, member.mtime = status.st_mode & 0o700, status.st_mtime
        if stat.S_ISDIR(status.st_mode):
            member.type = tarfile.DIRTYPE
            archive.addfile(member)
        else:
            member.size = status.st_size
            archive.addfile(member, opened.enter_context(open(descriptor, "rb", closefd=False)))
    return True


def _require_empty(root: Path) -> None:
    with suppress(FileNotFoundError):
        if found := set(os.listdir(root)) - {LOCK_NAME, RESTORING, "lost+found"}:
            raise HookError(
                HostCode.HOME_UNUSABLE,
                f"{root} is not empty: it holds {min(found)}. Move it away, or use another home.",
            )


def _members(home: Home, file: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Raises if the backup is damaged, though perhaps only after the last member."""
    parts, seen = _parts(home), set()
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                steps = PurePosixPath(member.name).parts
                belongs = steps and steps[0] in parts and ".." not in steps
                if not (belongs and "\0" not in member.name and (member.isreg() or member.isdir())):
                    raise _invalid(file, f"{member.name!r} is no part of a home")
                if member.isreg():
                    seen.add(member.name)
                yield member, archive.extractfile(member)
            while stream.read(_BLOCK_BYTES):
                pass
    except (*_UNREADABLE, ValueError) as error:
        raise _invalid(file, error) from None
    if DATABASE_NAME not in seen:
        raise _invalid(file, "it holds no database")


def _unpack(home: Home, file: Path, scratch: Path, effects: Effects) -> None:
    folders = {scratch}
    effects.mkdir(scratch, 0o700)
    for member, content in _members(home, file):
        name = PurePosixPath(member.name)
        for folder in (*reversed(name.parents), *([] if content else [name])):
            if scratch / folder not in folders:
                # A name may have been a file and then a folder while the backup was made.
                (scratch / folder).unlink(missing_ok=True)
                effects.mkdir(scratch / folder, 0o700)
                folders.add(scratch / folder)
        if content and scratch / name not in folders:
            with open(effects.create(scratch / name, member.mode & 0o200 | 0o400), "wb") as copy:
                shutil.copyfileobj(content, copy, _BLOCK_BYTES)
                copy.flush()
                effects.utime(copy.fileno(), *[int(member.mtime * 1e9)] * 2)
                effects.fsync(copy.fileno())
    try:
        with storage_errors(), closing(snapshots.open_snapshot(scratch / DATABASE_NAME)) as db:
            snapshots.verify_snapshot(db, file)
    except HookError as error:
        if error.code in (StorageCode.CORRUPT, HostCode.HOME_UNUSABLE):
            raise _invalid(file, "its database is not sound") from error
        raise
    for made in folders:
        trees.sync_folder(effects, made)


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if storage_cause(error) is StorageCode.CORRUPT:
            raise
        raise HookError(HostCode.BACKUP_FAILED, f"{what} ({error}).") from error


def _invalid(file: Path, why: object) -> HookError:
    message = f"{file} is damaged, or is no backup of a home ({why}). Nothing was restored."
    return HookError(HostCode.BACKUP_INVALID, message)

"""From a home with a database of its own to a cluster. Everything here blocks.

The home is only read. Files are copied first, and the database commits last, so a cluster holds
either all of the home or none of it.
"""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from hookrun.journal.drivers.sqlite import Sqlite
from hookrun.journal.drivers.sqlite_errors import find_damage
from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store import cluster_copy, cluster_schema
from hookrun.journal.store.folder import prepare_folder
from hookrun.journal.store.node_store import patient_driver
from hookrun.journal.store.store import (
    DATABASE_NAME,
    NODE_ID_NAME,
    home_errors,
    lock_home,
    read_only,
)
from hookrun.journal.writer.failures import stored_rows
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.keys import id_of, tenant_of
from hookrun.protocol.status import Copied
from hookrun.supervisor.api.backups import not_imported, waiting_reports, walk
from hookrun.supervisor.api.migrating import required_database
from hookrun.supervisor.cluster.secret_key import require_shared_key
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.archive import read_archive, write_archive
from hookrun.supervisor.plugins.package_files import read_tree, tree_digest
from hookrun.supervisor.settings.tree import load_settings


@shortages()
def copy_home(
    home: str | os.PathLike[str],
    database: str | None = None,
    *,
    node_home: str | os.PathLike[str] | None = None,
) -> Copied:
    """Copy a home that is not in use into a cluster that is empty, and verify the copy. Blocks.

    It makes the schema if need be. `node_home` is an empty folder on this machine, which becomes
    the node that has the home's downloads, logs, inbox and settings file.
    """
    url, source = required_database(database), Home(home, "")
    driver, node = patient_driver(url), Home(node_home, url) if node_home is not None else None
    with ExitStack() as held, home_errors(source.root):
        db = _open(held, source)
        reports = not_imported(source, db, dict(waiting_reports(source)))
        if node:
            _require_empty(node.root, source.root)
        elif reports or cluster_copy.names_files(db):
            raise HookError(
                HostCode.INVALID_ARGUMENT,
                f"{source.root} has downloads, which only a node on this machine can see to."
                " Name an empty folder for that node with --node-home.",
            )
        target = held.enter_context(closing(driver.connect()))
        cluster_schema.migrate(target, driver.address, {})
        copy = cluster_copy.ClusterCopy(db, target, driver.address)
        copy.begin()
        key_file = _carry_key(source, db, target, Home(home, url).shared_key)
        node_id = os.urandom(8).hex() if node else ""
        with stored_rows():
            rows = copy.copy_tables(node_id)
            for digest, key, staged in (packages := [*cluster_copy.needed_packages(db)]):
                copy.add_archive(digest, _archive(source, db, digest, key, staged))
        files = _copy_plugin_files(source)
        with ExitStack() as undo:
            if node:
                undo.callback(_empty, node.root)
                files += _make_node(source, node, node_id, reports)
            # A COMMIT that fails may have happened all the same.
            undo.pop_all()
        copy.commit()
    return Copied(
        rows=rows, packages=len(packages), files=files, key_file=key_file, node=node_id or None
    )


def _open(held: ExitStack, home: Home) -> Sqlite:
    if not (home.root / DATABASE_NAME).exists():
        advice = f"{home.root} has no {DATABASE_NAME}, so it is no home that could be copied."
        raise HookError(HostCode.HOME_UNUSABLE, advice)
    held.callback(lock_home(home.root, 0).release)
    db = held.enter_context(closing(read_only(home.root)))
    if damage := find_damage(db):
        raise damage
    return db


def _carry_key(home: Home, db: Database, target: Database, shared: Path | None) -> str | None:
    """The home's key becomes the cluster's, if anything is sealed with it."""
    if not cluster_copy.has_secrets(db):
        return None
    require_shared_key(target, home.secret_key)
    if shared:
        try:
            require_shared_key(target, shared)
        except HookError as error:
            advice = f"The home's secrets are sealed with {home.secret_key}. Copy that to {shared}."
            raise HookError(StorageCode.WRONG_KEY, advice) from error
    return str(home.secret_key)


def _archive(home: Home, db: Database, digest: str, key: str, staged: str | None) -> bytes:
    """A home keeps the archive only until its install settles. After that it is made again."""
    for holder in cluster_copy.installing(db, digest):
        with suppress(FileNotFoundError):
            kept = (home.packages / holder / f"{digest}.moext").read_bytes()
            if hashlib.sha256(kept).hexdigest() == digest:
                return kept
    files = read_tree(home.packages / id_of(key) / digest)
    with suppress(HookError):
        archive = write_archive(files, deflated=True)
        if staged in (None, tree_digest(files)) and read_archive(archive) == files:
            return archive
    whose = " of a tenant" if tenant_of(key) else ""
    raise HookError(
        StorageCode.CORRUPT,
        f"The files of the plugin {id_of(key)}{whose} are missing or have changed. Install it"
        " again, or uninstall it. Nothing has been copied.",
    )


def _copy_plugin_files(home: Home) -> int:
    """Those of `fs.storage`."""
    if not (files := [*_files(home.plugin_data)]):
        return 0
    volume = load_settings(home.settings_file).cluster.shared_volume
    if volume is None:
        raise HookError(
            HostCode.INVALID_SETTINGS,
            f"Plugins keep files in {home.plugin_data}. Name a folder that all nodes will share as"
            f" `cluster.shared_volume` in {home.settings_file}. Nothing has been copied.",
        )
    return _copy_files(files, home.plugin_data, Path(volume))


def _make_node(home: Home, node: Home, node_id: str, reports: dict[str, bytes]) -> int:
    effects = Effects()
    with home_errors(node.root):
        prepare_folder(node.root)
        trees.sync_folder(effects, node.root.parent)
        # First, or the logs would make it look like a home that has lost its database.
        trees.replace_file(effects, node.root / NODE_ID_NAME, f"{node_id}\n".encode())
        for name, body in reports.items():
            trees.ensure_folder(effects, node.inbox)
            trees.replace_file(effects, node.inbox / name, body)
    own = [*_files(home.logs), *filter(Path.exists, [home.settings_file])]
    return len(reports) + _copy_files(own, home.root, node.root)


def _files(top: Path) -> Iterator[Path]:
    """Without the drafts, which are hidden at the top."""
    for path in walk(top):
        if path.is_file() and not path.relative_to(top).parts[0].startswith("."):
            yield path


def _copy_files(files: list[Path], source: Path, target: Path) -> int:
    """It replaces nothing, and can be repeated."""
    effects, folders = Effects(), {target}
    try:
        target.mkdir(0o700, exist_ok=True)
        for file in files:
            copy = target / file.relative_to(source)
            for folder in reversed(copy.relative_to(target).parents):
                (target / folder).mkdir(0o700, exist_ok=True)
                folders.add(target / folder)
            if not copy.exists():
                draft = shutil.copy2(file, copy.with_name(f".{os.urandom(8).hex()}.partial"))
                with open(draft, "rb") as written:
                    effects.fsync(written.fileno())
                effects.rename(Path(draft), copy)
            if not filecmp.cmp(file, copy, shallow=False):
                advice = f"{copy} differs from {file}. Move it away. Nothing has been copied."
                raise HookError(HostCode.HOME_UNUSABLE, advice)
        for folder in folders:
            trees.sync_folder(effects, folder)
    except OSError as error:
        advice = f"Files cannot be copied to {target} ({error}). Nothing has been copied."
        raise HookError(HostCode.HOME_UNUSABLE, advice) from error
    return len(files)


def _require_empty(root: Path, home: Path) -> None:
    if root.resolve().is_relative_to(home.resolve()):
        advice = f"{root} is in the home that is being copied. The node needs another folder."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    with home_errors(root):
        if found := _entries(root):
            advice = f"{root} is not empty: it holds {min(found)}. Name another folder."
            raise HookError(HostCode.HOME_UNUSABLE, advice)


def _empty(root: Path) -> None:
    with suppress(OSError):
        for name in _entries(root):
            trees.remove_tree(Effects(), root / name)


def _entries(root: Path) -> Iterable[str]:
    return set(os.listdir(root)) - {"lost+found"} if root.exists() else ()

"""The home of a cluster's node: its lock and its id, and the database that all nodes share."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Final, ParamSpec, Self, TypeVar

from hookrun.journal.drivers.interface import Database
from hookrun.journal.drivers.postgres.address import Address
from hookrun.journal.effects import trees
from hookrun.journal.effects.seam import Effects
from hookrun.journal.store import cluster_schema, roles
from hookrun.journal.store.lock import HomeLock
from hookrun.journal.store.store import DATABASE_NAME, NODE_ID_NAME, Store, home_errors, lock_home
from hookrun.journal.writer.writer import Writer, WriterLimits
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

if TYPE_CHECKING:
    from hookrun.journal.drivers.postgres.driver import Postgres

P = ParamSpec("P")
T = TypeVar("T")
# Runs a blocking function on some thread.
RunBlocking = Callable[..., Awaitable[Any]]

TIMEOUT: Final = 10.0
# A migration may rewrite a large table, and a report may count one.
_PATIENT: Final = 3600.0
_NODE_ID: Final = re.compile(rb"[0-9a-f]{16}")


class NodeStore(Store):
    def __init__(
        self, root: Path, lock: HomeLock, driver: Postgres, writer: Writer, run: RunBlocking
    ) -> None:
        super().__init__(root, lock, driver, writer)
        self.postgres = driver
        self._run = run

    @classmethod
    def join(
        cls,
        root: Path,
        url: str,
        run: RunBlocking,
        *,
        timeout: float = TIMEOUT,
        effects: Effects | None = None,
        lock_timeout: float = 0,
        limits: WriterLimits | None = None,
        single_connection: bool = False,
    ) -> Self:
        """Become the home's owner. It never changes the schema. Blocks."""
        effects, root = effects or Effects(), root.absolute()
        with ExitStack() as undo, home_errors(root):
            lock = lock_home(root, lock_timeout)
            undo.callback(lock.release)
            node = _node_id(root)
            driver = _driver(url, node or os.urandom(8).hex(), timeout, single_connection)
            undo.callback(driver.close_readers)
            _check(driver)
            if not node:
                trees.replace_file(effects, root / NODE_ID_NAME, f"{driver.node}\n".encode())
            store = cls(root, lock, driver, Writer(driver, effects, limits), run)
            undo.pop_all()
        return store

    async def read(
        self, query: Callable[Concatenate[Database, P], T], *args: P.args, **keywords: P.kwargs
    ) -> T:
        found: T = await self._run(query, self.db, *args, **keywords)
        return found


def read_cluster(root: Path, url: str) -> Database:
    """The cluster's database as this home sees it, without becoming a node."""
    driver = _driver(url, _node_id(root), _PATIENT)
    with ExitStack() as undo:
        undo.callback(driver.close_readers)
        _check(driver)
        undo.pop_all()
    return driver.reader()


def migrate_cluster(url: str, names: Mapping[roles.Kind, str]) -> list[str]:
    """Returns the names of the migrations that were due."""
    driver = patient_driver(url)
    with closing(driver.connect()) as db:
        return cluster_schema.migrate(db, driver.address, names)


def patient_driver(url: str) -> Postgres:
    """For long work that is no node's."""
    return _driver(url, "", _PATIENT)


def _check(driver: Postgres) -> None:
    driver.may_install = roles.may_install(driver.reader(), driver.address.schema)
    cluster_schema.require_current(driver.reader(), driver.address)


def _driver(url: str, node: str, timeout: float, single_connection: bool = False) -> Postgres:
    address = Address.parse(url)
    try:
        from hookrun.journal.drivers.postgres.driver import Postgres
        from hookrun.journal.drivers.postgres.single import SingleConnection
    except ImportError as error:
        advice = "A cluster needs psycopg. Install it with `pip install 'hookrun[postgres]'`."
        raise HookError(StorageCode.DRIVER_MISSING, advice) from error
    return (SingleConnection if single_connection else Postgres)(address, node, timeout)


def _node_id(root: Path) -> str:
    """Empty for a home that has not been a node yet."""
    if (root / DATABASE_NAME).exists():
        advice = f"{root} has a database of its own. A cluster's node needs another folder."
        raise HookError(HostCode.HOME_UNUSABLE, advice)
    with suppress(FileNotFoundError):
        if _NODE_ID.fullmatch(found := (root / NODE_ID_NAME).read_bytes().strip()):
            return found.decode()
        advice = f"{root / NODE_ID_NAME} is damaged. `hookctl status` on any node shows the ids."
        raise HookError(HostCode.HOME_UNUSABLE, advice)
    return ""

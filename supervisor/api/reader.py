"""Reports on a home, read straight from its files by a process that does not own it."""

import os
from contextlib import ExitStack, closing
from functools import cache
from typing import Any, NoReturn

from hookrun.journal.store.node_store import read_cluster
from hookrun.journal.store.store import home_errors, read_only
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.supervisor.api.blocking_client import BlockingClient
from hookrun.supervisor.api.operations.declare import Arguments, Declared, Report, split_tenant
from hookrun.supervisor.api.view import View
from hookrun.supervisor.home import Home


def read_home(home: str | os.PathLike[str], *, database: str | None = None) -> BlockingClient:
    """The operations that only report, answered from the home's files whoever owns it."""
    return BlockingClient(Reader(Home(home, database)))


class Reader:
    def __init__(self, home: Home) -> None:
        self._home = home

    def call(self, declared: Declared, arguments: Arguments) -> Any:
        if not isinstance(declared, Report):
            self.iterate(declared, arguments)
        with shortages(), home_errors(self._home.root), ExitStack() as opened:
            db = cache(lambda: opened.enter_context(closing(self._open())))
            tenant, arguments = split_tenant(arguments)
            namespace = declared.namespace(self, View(self._home, db), tenant)
            return declared.body(namespace, **arguments)

    def _open(self) -> Database:
        home = self._home
        return read_cluster(home.root, home.database) if home.database else read_only(home.root)

    def iterate(self, declared: Declared, arguments: Arguments) -> NoReturn:
        raise HookError(HostCode.MISUSE, f"{declared.name} needs the home's owner")

    def run(self, run: object) -> NoReturn:
        raise HookError(HostCode.MISUSE, "run needs the home's owner")

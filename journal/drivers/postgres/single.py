"""The driver for a job: its reads, its writes and its heartbeat take turns on one connection."""

import threading
from collections.abc import Iterable

from hookrun.journal.drivers.interface import Lock, Values
from hookrun.journal.drivers.postgres.address import Address
from hookrun.journal.drivers.postgres.driver import Pool, Postgres, Writing
from hookrun.journal.drivers.postgres.session import Result, Session


class SingleConnection(Postgres):
    def __init__(self, address: Address, node: str, timeout: float) -> None:
        # Held for one read, or from a transaction's beginning to its end.
        self.turn = threading.RLock()
        self._session: Session | None = None
        self._users = 0
        super().__init__(address, node, timeout)
        self.listens = False

    def connect(self, busy_timeout: float = 0) -> Writing:
        return _Writing(self)

    def pool(self, size: int) -> Pool:
        return _Reading(self)

    def new_session(self) -> Session:
        if not self._session or self._session.closed:
            self._session = super().new_session()
        return self._session

    def count_users(self, more: int) -> None:
        """The last one closes the connection."""
        with self.turn:
            self._users += more
            if self._session and not self._users:
                self._session.close()


class _Reading(Pool):
    def __init__(self, driver: SingleConnection) -> None:
        super().__init__(driver, 1)
        self._single = driver
        driver.count_users(1)

    def execute(self, sql: str, values: Values = (), /) -> Result:
        with self._single.turn:
            return super().execute(sql, values)

    def close(self) -> None:
        with self._single.turn:
            if not self._closed:
                self._closed = True
                self._single.count_users(-1)


class _Writing(Writing):
    """The writer ends every attempt with `rollback`, also one that has committed."""

    def __init__(self, driver: SingleConnection) -> None:
        super().__init__(driver)
        self._single = driver
        self._has_turn = False
        driver.count_users(1)

    def open(self, locks: Iterable[Lock]) -> None:
        self._has_turn = self._has_turn or self._single.turn.acquire()
        super().open(locks)

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._end_turn()

    def close(self) -> None:
        if self._has_turn and self._connected:
            self._session.close()
        self._end_turn()
        self._single.count_users(-1)

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._single.turn.release()

"""A node's connections: the writer's, a few for reading, and one that listens.

Nothing is left set on a session, since behind a pooler the next transaction may have another.
"""

import copy
import hashlib
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Final, Self

from hookrun.journal.drivers.interface import DatabaseError, Interrupted, Lock, Values
from hookrun.journal.drivers.postgres.address import Address
from hookrun.journal.drivers.postgres.errors import connection_lost, not_connected
from hookrun.journal.drivers.postgres.session import Result, Session, Silences
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError

_READERS: Final = 6
# After a failure to connect, whatever has queued behind it fails at once for this long.
_PAUSE_SECONDS: Final = 0.1

_SETTINGS: Final = {
    "search_path": ":schema",
    "application_name": ":name",
    # A frozen node loses its locks before those who wait for them give up.
    "idle_in_transaction_session_timeout": ":idle",
    "lock_timeout": ":wait",
    "synchronous_commit": "replace(current_setting('synchronous_commit'), 'off', 'on')",
    "bytea_output": "'hex'",
    # Each statement was written for an index. A plan that is made while a queue is empty is kept
    # when it has filled, so it must not depend on the table being small.
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "jit"), "'off'"),
    **dict.fromkeys(("enable_hashjoin", "enable_mergejoin"), "'off'"),
}
_SET_LOCAL: Final = "SELECT " + ", ".join(
    f"set_config('{name}', {value}, true)" for name, value in _SETTINGS.items()
)
_LOCK: Final = """
    SELECT CASE WHEN shared THEN pg_advisory_xact_lock_shared(key)
           ELSE pg_advisory_xact_lock(key) END
    FROM unnest(CAST(? AS BIGINT[]), CAST(? AS BOOLEAN[])) AS wanted (key, shared)"""
_STAMP: Final = """INSERT INTO writers VALUES (?, ?, now_ms()) ON CONFLICT (id) DO UPDATE
                   SET batch = greatest(writers.batch, excluded.batch), at = excluded.at
                   RETURNING batch"""


class Postgres:
    shared = True
    # PostgreSQL slows every reader down while a transaction has more savepoints than this.
    batch = 64
    may_install = True

    def __init__(self, address: Address, node: str, timeout: float) -> None:
        self.address = address
        self.node = node
        self.timeout = timeout
        self.listens = not address.pooled
        self._readers = self.pool(_READERS)
        self._silences = Silences()
        self._down: tuple[float, DatabaseError] | None = None
        self._settings = {
            "schema": f'"{address.schema}", pg_temp',
            "name": f"hookrun {node}",
            "idle": f"{timeout * 500:.0f}",
            "wait": f"{timeout * 800:.0f}",
        }

    def connect(self, busy_timeout: float = 0) -> "Writing":
        return Writing(self)

    def pool(self, size: int) -> "Pool":
        return Pool(self, size)

    def reader(self) -> "Pool":
        return self._readers

    def close_readers(self) -> None:
        self._readers.close()

    def close(self) -> None:
        pass

    def listen(self) -> Session:
        """A session that becomes readable when any tenant changes."""
        session = self.new_session()
        try:
            session.send(f'LISTEN "{self.address.schema}"').wait()
        except BaseException:
            session.close()
            raise
        return session

    def new_session(self) -> Session:
        if (down := self._down) and time.monotonic() < down[0]:
            raise copy.copy(down[1])
        try:
            return Session(self.address, self.timeout, self._silences)
        except DatabaseError as error:
            self._down = time.monotonic() + _PAUSE_SECONDS, copy.copy(error)
            raise

    def configure(self, session: Session) -> None:
        session.send(_SET_LOCAL, self._settings)

    def lock_key(self, lock: Lock) -> int:
        """Advisory locks belong to the database, which two installations may share."""
        name = f"{self.address.schema} {lock.name}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), signed=True)


class _Statements:
    shared = True

    def __init__(self, driver: Postgres) -> None:
        self.node = driver.node
        self._driver = driver

    @property
    def may_install(self) -> bool:
        return self._driver.may_install

    def execute(self, sql: str, values: Values = (), /) -> Result:
        raise NotImplementedError

    def executemany(self, sql: str, rows: Iterable[Values], /) -> None:
        for values in rows:
            self.execute(sql, values)

    def insert(self, sql: str, values: Values, key: str) -> int:
        return int(self.execute(f"{sql} RETURNING {key}", values).fetchone()[0])

    def try_lock(self, lock: Lock) -> Result | bool:
        key = self._driver.lock_key(lock)
        off = not self._driver.address.locks
        return off or self.execute("SELECT pg_try_advisory_xact_lock(?)", [key])

    def check_pages(self) -> None:
        """They are the server's."""


class Pool(_Statements):
    """For any thread. Each statement is a transaction of its own, and must be safe to repeat."""

    def __init__(self, driver: Postgres, size: int) -> None:
        super().__init__(driver)
        self._room = threading.BoundedSemaphore(size)
        self._idle: list[Session] = []
        self._closed = False

    def execute(self, sql: str, values: Values = (), /) -> Result:
        if self._closed:
            raise DatabaseError(StorageCode.CLOSED, "The home has been closed.")
        if not self._room.acquire(timeout=self._driver.timeout):
            raise not_connected(self._driver.address, "every connection for reading is in use")
        try:
            # One that has lain idle may have been cut since.
            with suppress(IndexError, Interrupted):
                while (session := self._idle.pop()).doubtful:
                    session.close()
                return self._run(session, sql, values)
            return self._run(self._driver.new_session(), sql, values)
        finally:
            self._room.release()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _run(self, session: Session, sql: str, values: Values) -> Result:
        try:
            self._driver.configure(session)
            (result := session.send(sql, values)).wait()
            return result
        finally:
            session.forget()
            if not session.closed:
                self._idle.append(session)
            if self._closed:
                self.close()


class Writing(_Statements):
    """The writer's. It connects again by itself, and numbers each transaction in `writers`."""

    _session: Session
    _stamp: Result

    def __init__(self, driver: Postgres) -> None:
        super().__init__(driver)
        self.in_transaction = False
        self._id = os.urandom(8).hex()
        self._batch = 0
        self._connected = False
        self._commit_sent = False
        self._sender: object = None

    @property
    def conn(self) -> Self:
        return self

    def fileno(self) -> int:
        return self._session.fileno()

    def execute(self, sql: str, values: Values = (), /) -> Result:
        return self._session.send(sql, values, self._sender)

    def begin(self, locks: Iterable[Lock]) -> None:
        self._commit_sent = False
        self.open(locks)
        self._batch += 1
        self._stamp = self.execute(_STAMP, [self._id, self._batch])

    def open(self, locks: Iterable[Lock]) -> None:
        """Begin a transaction that has no number."""
        if self._connected and self._session.doubtful:
            self._session.close()
        if not self._connected or self._session.closed:
            self._session, self._connected = self._driver.new_session(), True
        self.in_transaction, self._sender = True, None
        # Each statement must see what was committed while it waited for the locks.
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self._driver.configure(self._session)
        shared: dict[int, bool] = {}
        for lock in set(locks) if self._driver.address.locks else ():
            key = self._driver.lock_key(lock)
            shared[key] = lock.shared and shared.get(key, True)
        keys = sorted(shared)
        self.execute(_LOCK, [_array(keys), _array(shared[key] for key in keys)])

    def savepoint(self, sender: object) -> None:
        self._sender = sender
        self.execute("SAVEPOINT write")

    def prepare_commit(self) -> None:
        """Its row in `writers` is locked from here on, so whoever reads that learns its end."""
        self._sender = None
        self._stamp.wait()

    def commit(self) -> None:
        session = self._session
        if session.failure:
            raise session.failure
        self._commit_sent, session.warned = True, False
        try:
            self.execute("COMMIT").wait()
            if not session.warned:
                self.in_transaction = False
                return
            # Someone has cancelled its wait for a standby.
            failure = connection_lost(self._driver.address, "a COMMIT was cancelled")
        except DatabaseError as error:
            self._commit_sent = session.closed
            if not session.closed:
                raise
            failure = error
        if not self._has_committed():
            self._commit_sent = False
            raise Interrupted(failure.code, failure.message)

    def may_have_committed(self, error: BaseException) -> bool:
        return self._commit_sent

    def explain(self, error: BaseException) -> HookError:
        message = f"A database operation failed ({error!r}). This is a bug in hookrun."
        explained = HookError(HostCode.INTERNAL, message)
        explained.__cause__ = error
        return explained

    def rollback(self) -> None:
        if self.in_transaction and not self._session.closed:
            self._session.forget()
            try:
                self.execute("ROLLBACK").wait()
            except DatabaseError:
                self._session.close()
        self.in_transaction = False

    def close(self) -> None:
        if self._connected:
            self._session.close()

    def _has_committed(self) -> bool:
        """It asks by writing, so a standby that has the answer has the transaction too."""
        deadline = time.monotonic() + self._driver.timeout
        while True:
            self._session.close()
            try:
                self.open(())
                latest, self._session.warned = self.execute(_STAMP, [self._id, 0]), False
                self.execute("COMMIT").wait()
                if self._session.warned:
                    raise connection_lost(self._driver.address, "a COMMIT was cancelled")
                self.in_transaction = False
                return bool(latest.fetchone()[0] == self._batch)
            except DatabaseError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_PAUSE_SECONDS)


def _array(items: Iterable[object]) -> str:
    return f"{{{','.join(map(str, items))}}}"

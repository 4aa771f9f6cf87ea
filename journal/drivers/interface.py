"""What the store and the writer ask of a database.

Statements are written once, with `?` or `:name` for values, in the SQL that both databases read.
PostgreSQL's schema defines the few functions of SQLite's that they use. Where the two differ:

- A flag is a boolean on PostgreSQL, so it is bound as a `bool`, and no integer is a condition.
- An upsert names its conflict's columns, and the table of any column that it reads.
- `column || ''` keeps either planner off an index.
- Within a write, PostgreSQL is sent a statement only when some result is needed. Statements that
  are executed before the first of them is read share one round trip.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from hookrun.protocol.errors import HookError

Values = Sequence[Any] | Mapping[str, Any]


class Lock(NamedTuple):
    """Held until the transaction ends. SQLite has one writer, and so needs none."""

    name: str
    shared: bool = False


class Answer(Protocol):
    """A yes or a no that may still be on its way."""

    def __bool__(self) -> bool: ...


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Database(Protocol):
    # The id of the home that has it open, which marks the rows that are that home's own.
    node: str
    # Whether other nodes write to it too. If not, `node` is empty.
    shared: bool

    @property
    def may_install(self) -> bool:
        """False under the runtime role, which may neither read installs nor change plugins."""

    def execute(self, sql: str, values: Values = (), /) -> Rows: ...

    def executemany(self, sql: str, rows: Iterable[Values], /) -> object: ...

    def insert(self, sql: str, values: Values, key: str) -> int:
        """Insert one row, and return the number that its column `key` was given."""

    def try_lock(self, lock: Lock) -> Answer:
        """For a write that learns what it needs as it runs. It never waits for the holder."""

    def check_pages(self) -> HookError | None:
        """What is wrong with the database's files, if that is ours to find."""

    def close(self) -> None: ...


class Committable(Protocol):
    def commit(self) -> None: ...


class Transactions(Database, Protocol):
    """The writer's connection."""

    @property
    def conn(self) -> Committable: ...

    @property
    def in_transaction(self) -> bool: ...

    def begin(self, locks: Iterable[Lock]) -> None: ...

    def savepoint(self, sender: object) -> None:
        """Begin the savepoint `write`. A `Failed` names `sender` for what is executed next."""

    def prepare_commit(self) -> None:
        """Raises if what is committed now might never be found again."""

    def may_have_committed(self, error: BaseException) -> bool:
        """After COMMIT has raised `error`."""

    def explain(self, error: BaseException) -> HookError:
        """An operation's unexpected error, as its sender is to hear of it."""

    def rollback(self) -> None: ...


class Driver(Protocol):
    node: str
    shared: bool
    # The most writes that one transaction should hold.
    batch: int

    def connect(self, busy_timeout: float) -> Transactions: ...

    def reader(self) -> Database:
        """For the calling thread. It sees every write that has been acknowledged."""

    def close_readers(self) -> None: ...

    def close(self) -> None:
        """Once the writer's connection has been closed."""


class DatabaseError(HookError):
    """The database's own failure, as opposed to an operation's refusal."""


class Interrupted(DatabaseError):
    """The transaction has been rolled back, and may well succeed if it is run again at once."""


class Failed(DatabaseError):
    """A statement has ended the transaction. It may be an earlier write's than the running one."""

    sender: object = None

"""`emit(..., connection=)`: one INSERT, on the application's own connection.

It commits nothing, and needs no node. No library is imported before one of its objects is met.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final

from hookrun.journal.drivers.postgres.address import Address
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.deliveries import Emitted
from hookrun.protocol.errors import HookError

Row = dict[str, object]
# Asks the home's owner, and gives its schema or an awaitable of that.
AskSchema = Callable[[], Any]

_NO_TABLE: Final = "Is it to the cluster's database, and has `hookctl migrate` been run?"
_REFUSALS: Final = {
    "3F000": (StorageCode.WRONG_SCHEMA, f"the connection finds no {{}}. {_NO_TABLE}"),
    "42P01": (StorageCode.WRONG_SCHEMA, f"the connection finds no {{}}. {_NO_TABLE}"),
    "42501": (StorageCode.WRONG_ROLE, "the connection's role may not insert into {}. Grant that."),
}


class Outbox:
    def __init__(self, database: str = "") -> None:
        """Without the cluster's URL, it asks the home's owner where the table is, once."""
        self._database = database
        self._schema: str | None = None

    def write_blocking(self, connection: object, row: Row, ask: AskSchema) -> Emitted:
        self._schema = self._known_schema() or ask()
        table, (library, is_async) = self._table(), _kind(connection)
        if is_async:
            raise _misuse("an async `connection` needs Supervisor or connect(), which are awaited")
        _insert(library, connection, table, row)
        return _written()

    async def write(self, connection: Any, row: Row, ask: AskSchema) -> Emitted:
        from hookrun.supervisor.tools.locks import to_the_end
        from hookrun.supervisor.tools.threads import Threads

        self._schema = self._known_schema() or await ask()
        table, (library, is_async) = self._table(), _kind(connection)
        if library == "sqlalchemy" and callable(connection):
            # A scoped session stands for that of the calling thread or task.
            connection = connection()
        if library == "django":
            from asgiref.sync import sync_to_async

            # Django has a connection for each thread, and this finds the one that called.
            await sync_to_async(_insert)(library, connection, table, row)
        elif not is_async:
            # The connection is the caller's again only once the thread has done with it.
            await to_the_end(Threads(1).run(_insert, library, connection, table, row))
        elif library == "sqlalchemy":
            await connection.run_sync(lambda plain: _insert(library, plain, table, row))
        else:
            with _explained(table):
                async with getattr(connection, "connection", connection).cursor() as cursor:
                    await cursor.execute(_statement(table, row, "%({})s"), row)
        return _written()

    def _known_schema(self) -> str | None:
        return self._schema or (Address.parse(self._database).schema if self._database else None)

    def _table(self) -> str:
        if self._schema is None:
            raise _misuse("`connection` needs PostgreSQL; emit after your commit, with a `key`")
        return f'"{self._schema}".outbox'


def outbox_row(
    tenant: str | None, event: str, payload: bytes, key: str | None, delay: float
) -> Row:
    return {
        "tenant": tenant and tenant.encode(),
        "event": event,
        "key": key and key.encode(),
        "body": payload,
        "delay_ms": round(delay * 1000),
    }


def _kind(connection: object) -> tuple[str, bool]:
    """Its library, and whether it is async. A pool or an engine has no transaction to join."""
    for base in type(connection).__mro__:
        match base.__module__.partition(".")[0], base.__name__:
            case "psycopg", "Connection" | "Cursor" | "AsyncConnection" | "AsyncCursor":
                return "psycopg", base.__name__.startswith("Async")
            case "psycopg2", "connection" | "cursor":
                return "psycopg", False
            case "sqlalchemy", "Connection" | "Session" | "scoped_session":
                return "sqlalchemy", False
            case "sqlalchemy", "AsyncConnection" | "AsyncSession" | "async_scoped_session":
                return "sqlalchemy", True
            case "django", "BaseDatabaseWrapper" | "ConnectionProxy":
                return "django", False
    raise _misuse(
        "`connection` must be a connection of psycopg, SQLAlchemy or Django, or a SQLAlchemy"
        f" session, and is a {type(connection).__module__}.{type(connection).__qualname__}"
    )


def _insert(library: str, connection: Any, table: str, row: Row) -> None:
    with _explained(table):
        if library == "sqlalchemy":
            from sqlalchemy import Connection, text

            if not isinstance(connection, Connection):
                connection = connection.connection()
            _require_postgres(connection.dialect.name)
            connection.execute(text(_statement(table, row, ":{}")), row)
            return
        if library == "django":
            _require_postgres(connection.vendor)
        else:
            # A cursor's own results are left as they are.
            connection = getattr(connection, "connection", connection)
        with connection.cursor() as cursor:
            cursor.execute(_statement(table, row, "%({})s"), row)


def _statement(table: str, row: Row, placeholder: str) -> str:
    values = ", ".join(map(placeholder.format, row))
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({values})"


def _require_postgres(vendor: str) -> None:
    if vendor != "postgresql":
        raise _misuse(f"`connection` must be to the cluster's PostgreSQL, and is to {vendor}")


@contextmanager
def _explained(table: str) -> Iterator[None]:
    """Any other error stays the library's own, which the application may know to retry."""
    try:
        yield
    except Exception as error:
        for cause in (error, error.__cause__):
            state = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
            if state in _REFUSALS:
                code, advice = _REFUSALS[state]
                raise HookError(code, f"emit(): {advice.format(table)}") from error
        raise


def _written() -> Emitted:
    return Emitted(id="", deliveries=[], full=[])


def _misuse(problem: str) -> HookError:
    return HookError(HostCode.MISUSE, f"emit(): {problem}")

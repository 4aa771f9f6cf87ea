"""One connection, in libpq's pipeline mode.

It drives libpq itself, since psycopg's cursors would wait for a silent server without end, and
cancel a COMMIT on an interrupt. A cancelled COMMIT may report success before a standby has it.
"""

import itertools
import os
import select
from collections.abc import Iterator
from typing import Any, Final

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from hookrun.journal.drivers.interface import DatabaseError, Failed, Values
from hookrun.journal.drivers.postgres.address import Address, invalid_url
from hookrun.journal.drivers.postgres.dialect import Statement, loader, statement
from hookrun.journal.drivers.postgres.errors import connection_lost, not_connected, statement_error
from hookrun.protocol.codes import StorageCode

_PREPARED: Final = 512
_FAILED: Final = (ExecStatus.FATAL_ERROR, ExecStatus.PIPELINE_ABORTED)


class Result:
    """Reading it sends every statement that is waiting."""

    __slots__ = ("_answer", "_session", "sender", "statement")

    def __init__(self, session: "Session", statement: Statement, sender: object) -> None:
        self.statement = statement
        self.sender = sender
        self._session = session
        self._answer: PGresult | None = None

    def wait(self) -> PGresult:
        if self._answer is None:
            self._session.sync()
        assert self._answer is not None
        return self._answer

    @property
    def rowcount(self) -> int:
        return self.wait().command_tuples or 0

    def fetchone(self) -> Any:
        return next(iter(self), None)

    def fetchall(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        answer = self.wait()
        loaders = [(column, loader(answer.ftype(column))) for column in range(answer.nfields)]
        for row in range(answer.ntuples):
            yield tuple(
                None if (data := answer.get_value(row, column)) is None else load(data)
                for column, load in loaders
            )

    def __bool__(self) -> bool:
        return bool(self.fetchone()[0])


class Silences:
    """How often the server has not answered one of a node's connections."""

    count = 0


class Session:
    def __init__(self, address: Address, timeout: float, silences: Silences) -> None:
        """Blocks. `timeout` is the longest that the server may then stay silent."""
        # What has ended the transaction. Until `forget`, nothing more is sent.
        self.failure: DatabaseError | None = None
        self.warned = False
        self._address = address
        self._timeout = timeout
        self._silences, self._silences_before = silences, silences.count
        self._waiting: list[Result] = []
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        # Behind a pooler that the URL does not mention, a name could mean another's statement.
        own = os.urandom(6).hex().encode()
        self._names = (b"%b_%d" % (own, number) for number in itertools.count())
        self._connection = connect_to_primary(address, timeout)
        self._connection.add_notice_handler(self._note)
        self._pg = self._connection.pgconn
        self._pg.enter_pipeline_mode()

    @property
    def closed(self) -> bool:
        return self._connection.closed

    @property
    def doubtful(self) -> bool:
        """Its server may be gone without a word, and to find out would take a whole timeout."""
        return self._silences.count != self._silences_before

    def fileno(self) -> int:
        return self._pg.socket

    def send(self, sql: str, values: Values = (), sender: object = None) -> Result:
        self._waiting.append(result := Result(self, statement(sql, values), sender))
        return result

    def sync(self) -> None:
        """One round trip. Outside a transaction, what it sends is a transaction of its own."""
        waiting, self._waiting = self._waiting, []
        if not self.failure:
            try:
                self._exchange(waiting)
            except psycopg.Error as error:
                self.close()
                self.failure = self.failure or connection_lost(self._address, error)
            except BaseException:
                self.close()
                raise
        if self.failure:
            # The server may have become a standby, and the next connection finds the primary.
            if self.failure.code == StorageCode.UNAVAILABLE:
                self.close()
            raise self.failure

    def forget(self) -> None:
        self.failure = None
        self._waiting.clear()

    def take_notifications(self) -> bool:
        """Never blocks. False once the connection is lost."""
        try:
            self._pg.consume_input()
            while self._pg.notifies():
                pass
        except psycopg.Error:
            return False
        return True

    def close(self) -> None:
        self._connection.close()

    def _note(self, notice: psycopg.errors.Diagnostic) -> None:
        self.warned |= notice.severity_nonlocalized == "WARNING"

    def _exchange(self, waiting: list[Result]) -> None:
        pg, prepared = self._pg, self._prepared
        # For each answer to come, its statement, and whether it is only to the preparing of that.
        expected: list[tuple[Result, bool]] = []
        for result in waiting:
            sql, types, values = sent = result.statement
            name = prepared.get((sql, types))
            if not (name or self._address.pooled) and len(prepared) < _PREPARED:
                pg.send_prepare(name := next(self._names), sql, types)
                prepared[sql, types] = name
                expected.append((result, True))
            if name:
                pg.send_query_prepared(name, values, sent.formats)
            else:
                pg.send_query_params(sql, values, types, sent.formats)
            expected.append((result, False))
        pg.pipeline_sync()
        while pg.flush():
            self._receive(select.POLLIN | select.POLLOUT)
        for result, preparing in expected:
            answer = self._next_answer()
            if answer.status in _FAILED:
                self.failure = self.failure or self._failure_of(answer, result.sender)
                if preparing:
                    del prepared[result.statement[:2]]
            elif not preparing:
                result._answer = answer
        self._next_answer()

    def _next_answer(self) -> PGresult:
        # A None ends the answers to each statement.
        for _ in range(2):
            while self._pg.is_busy():
                self._receive(select.POLLIN)
            if (answer := self._pg.get_result()) is not None:
                return answer
        raise psycopg.OperationalError("the server closed the connection")

    def _receive(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._pg.socket, events)
        if not poll.poll(self._timeout * 1000):
            self._silences.count += 1
            self.failure = not_connected(self._address, f"no answer within {self._timeout:g} s")
            raise psycopg.OperationalError
        self._pg.consume_input()

    def _failure_of(self, answer: PGresult, sender: object) -> DatabaseError:
        # The detail is left out, because it quotes rows.
        state, message = (
            (answer.error_field(field) or b"").decode(errors="replace")
            for field in (DiagnosticField.SQLSTATE, DiagnosticField.MESSAGE_PRIMARY)
        )
        failure = statement_error(self._address, state or "08", message or "the connection broke")
        if isinstance(failure, Failed):
            failure.sender = sender
        return failure


def connect_to_primary(address: Address, timeout: float) -> psycopg.Connection[Any]:
    # No error is chained to psycopg's, which may quote the URL, or hold the connection.
    try:
        given: dict[str, Any] | None = conninfo_to_dict(address.url)
    except (psycopg.Error, UnicodeError):
        given = None
    if given is None:
        raise invalid_url("is malformed, or has an option that libpq does not know")
    options: dict[str, Any] = {
        "connect_timeout": round(min(max(timeout / 2, 2), 10)),
        "target_session_attrs": "read-write",
        "fallback_application_name": "hookrun",
        **given,
        "client_encoding": "UTF8",
    }
    try:
        return psycopg.connect(**options, autocommit=True)
    except (psycopg.Error, UnicodeError) as error:
        why = str(error)
    raise not_connected(address, why)

"""Group commit: many writes, one transaction, one sync."""

import copy
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from hookrun.journal.effects.seam import Effects
from hookrun.journal.writer.cells import Claim
from hookrun.journal.writer.database import DatabaseFile
from hookrun.journal.writer.failures import outcome_unknown, storage_cause, storage_error
from hookrun.journal.writer.operation import Database, Receipt, WriteOperation, WriteOutcome
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError


@dataclass(slots=True, eq=False)
class Write:
    operation: WriteOperation[Any]
    # The epoch first, then the sender's claims. It keeps their cells alive until the write settles.
    descriptor: tuple[Claim, ...]
    expires: float
    future: Future[Receipt[Any]] = field(default_factory=Future)
    receipt: Receipt[Any] | None = None

    def admit(self, pin: Future[None] | None = None) -> bool:
        """Check every claim, and take the refusal as the receipt if one fails."""
        for claim in self.descriptor:
            if refusal := claim.refusal(pin=pin):
                self.receipt = Receipt(WriteOutcome.REFUSED, error=refusal)
                return False
        return True


class Batch:
    """Gives each of its writes a receipt, whatever happens. It tells no caller: the writer does."""

    def __init__(self, writes: list[Write], file: DatabaseFile, effects: Effects) -> None:
        self._writes = writes
        self._file = file
        self._effects = effects

    def run(self, db: Database) -> None:
        """Raises only when the connection can no longer be trusted."""
        # Every attempt gives at least one write its receipt, so this ends.
        while waiting := [write for write in self._writes if not write.receipt]:
            try:
                self._attempt(db, waiting)
            except Exception as error:
                self.fail(error)
            db.rollback()

    def fail(self, error: BaseException) -> None:
        """End the writes that have no receipt yet. None of them has reached COMMIT."""
        for write in self._writes:
            # A copy each, because callers annotate the errors they catch.
            own = copy.copy(error) if isinstance(error, HookError) else error
            write.receipt = write.receipt or _failure(own)

    def _attempt(self, db: Database, writes: list[Write]) -> None:
        self._file.verify()
        db.conn.execute("BEGIN IMMEDIATE")
        # Even an operation's own refusal stays tentative: it may rest on a row that an earlier
        # write of this transaction made.
        tentative: dict[Write, Receipt[Any]] = {}
        for write in writes:
            if write.admit():
                receipt = tentative[write] = _apply(db, write.operation)
                # SQLite refuses to commit a transaction that has met a damaged page.
                damaged = receipt.error and receipt.error.code == StorageCode.CORRUPT
                if damaged or not db.conn.in_transaction:
                    write.receipt = receipt
                    return
        self._file.verify()
        in_flight: Future[None] = Future()
        in_flight.set_running_or_notify_cancel()
        try:
            applied = [write for write, receipt in tentative.items() if not receipt.error]
            if len([write for write in applied if write.admit(in_flight)]) < len(applied):
                return
            if applied:
                self._commit(db, tentative)
            for write, receipt in tentative.items():
                write.receipt = receipt
        finally:
            in_flight.set_result(None)

    def _commit(self, db: Database, tentative: dict[Write, Receipt[Any]]) -> None:
        try:
            self._effects.commit(db.conn)
        except BaseException as error:
            # A full disk stops SQLite before the commit frame is whole. After any other error
            # that ends the transaction, the frame may be on disk.
            full = not isinstance(error, OSError) and storage_cause(error) is StorageCode.FULL
            if not (db.conn.in_transaction or full):
                for write in tentative:
                    write.receipt = Receipt(
                        WriteOutcome.UNKNOWN, error=outcome_unknown(repr(error))
                    )
            raise


def _apply(db: Database, operation: WriteOperation[Any]) -> Receipt[Any]:
    connection = db.conn
    connection.execute("SAVEPOINT write")
    try:
        receipt = Receipt(WriteOutcome.COMMITTED, operation.apply(db))
    except Exception as error:
        receipt = _failure(error, db)
        # Some errors, such as a full disk, make SQLite abort the whole transaction.
        if not connection.in_transaction:
            return receipt
        connection.execute("ROLLBACK TO write")
    connection.execute("RELEASE write")
    return receipt


def _failure(error: BaseException, db: Database | None = None) -> Receipt[Any]:
    if isinstance(error, HookError):
        return Receipt(WriteOutcome.REFUSED, error=error)
    return Receipt(WriteOutcome.ROLLED_BACK, error=storage_error(error, db))

"""Group commit: many writes, one transaction, one sync."""

import copy
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Final

from hookrun.journal.drivers.interface import DatabaseError, Failed, Interrupted, Rows, Transactions
from hookrun.journal.effects.seam import Effects
from hookrun.journal.writer.cells import Basis, Cell, Claim, outdated
from hookrun.journal.writer.failures import outcome_unknown, storage_error
from hookrun.journal.writer.operation import Lock, Receipt, WriteOperation, WriteOutcome, locks_of
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError

# After a lost connection or a deadlock.
_RETRIES: Final = 2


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

    def mirrors(self) -> dict[Basis, Cell]:
        return {cell.basis: cell for cell, _ in self.descriptor if cell.basis}

    def locks(self) -> Iterator[Lock]:
        yield from locks_of(self.operation)
        yield from (basis.lock for basis in self.mirrors())


class Batch:
    """Gives each of its writes a receipt, whatever happens. It tells no caller: the writer does."""

    def __init__(self, writes: list[Write], effects: Effects) -> None:
        self._writes = writes
        self._effects = effects
        self._retries = _RETRIES
        # In a cluster, whether each fact that the writes rely on still holds.
        self._facts: dict[Basis, Rows] = {}

    def run(self, db: Transactions) -> None:
        """Raises only when the connection can no longer be trusted."""
        # Every attempt gives at least one write its receipt, or uses a retry, so this ends.
        while waiting := [write for write in self._writes if not write.receipt]:
            try:
                self._attempt(db, waiting)
            except Exception as error:
                self._recover(error)
            db.rollback()

    def _recover(self, error: Exception) -> None:
        if isinstance(error, Interrupted) and self._retries:
            self._retries -= 1
        elif isinstance(error, Failed) and isinstance(error.sender, Write):
            # What it relied on may be gone, and the statement have failed for that reason.
            if self._is_current(error.sender):
                error.sender.receipt = _failure(error)
        else:
            for write in self._writes:
                # A copy each, because callers annotate the errors they catch.
                own = copy.copy(error) if isinstance(error, HookError) else error
                write.receipt = write.receipt or _failure(own)

    def _attempt(self, db: Transactions, writes: list[Write]) -> None:
        db.begin(lock for write in writes for lock in write.locks())
        if db.shared:
            bases = {basis for write in writes for basis in write.mirrors()}
            self._facts = {basis: db.execute(basis.query, basis.values) for basis in bases}
        # Even an operation's own refusal stays tentative: it may rest on a row that an earlier
        # write of this transaction made.
        tentative: dict[Write, Receipt[Any]] = {}
        for write in writes:
            if write.admit():
                receipt = tentative[write] = _apply(db, write)
                # SQLite refuses to commit a transaction that has met a damaged page.
                damaged = receipt.error and receipt.error.code == StorageCode.CORRUPT
                if damaged or not db.in_transaction:
                    write.receipt = receipt
                    return
        db.prepare_commit()
        # Only now, so that the answers have come with the writes' own.
        if self._facts and [write for write in tentative if not self._is_current(write)]:
            return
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

    def _is_current(self, write: Write) -> bool:
        """If another node has changed what it relies on, that refusal is its receipt."""
        for basis, cell in write.mirrors().items():
            if not self._facts[basis].fetchone()[0]:
                if write.admit():
                    write.receipt = Receipt(WriteOutcome.REFUSED, error=outdated(cell))
                return False
        return True

    def _commit(self, db: Transactions, tentative: dict[Write, Receipt[Any]]) -> None:
        try:
            self._effects.commit(db.conn)
        except BaseException as error:
            if db.may_have_committed(error):
                why = error.message if isinstance(error, HookError) else repr(error)
                for write in tentative:
                    write.receipt = Receipt(WriteOutcome.UNKNOWN, error=outcome_unknown(why))
            raise


def _apply(db: Transactions, write: Write) -> Receipt[Any]:
    db.savepoint(write)
    try:
        receipt = Receipt(WriteOutcome.COMMITTED, write.operation.apply(db))
    except DatabaseError:
        raise
    except Exception as error:
        receipt = _failure(error, db)
        # Some errors, such as a full disk, make SQLite abort the whole transaction.
        if not db.in_transaction:
            return receipt
        db.execute("ROLLBACK TO write")
    db.execute("RELEASE write")
    return receipt


def _failure(error: BaseException, db: Transactions | None = None) -> Receipt[Any]:
    if not isinstance(error, HookError):
        explained = db.explain(error) if db else storage_error(error)
        return Receipt(WriteOutcome.ROLLED_BACK, error=explained)
    failed = isinstance(error, DatabaseError)
    return Receipt(WriteOutcome.ROLLED_BACK if failed else WriteOutcome.REFUSED, error=error)

"""Authority cells: what lets the writer decide for itself whether a write is still allowed.

Whatever grants authority owns a cell. A write carries claims, each a direct reference to a cell
and the revision its sender saw. An owner changes its facts in this order, one change at a time:

    await cell.invalidate()     # nothing that claimed the old facts commits from here on
    ...make the change...
    cell.publish()              # or restore() after a known rollback, or mark_uncertain()
"""

import asyncio
import threading
from concurrent.futures import Future
from enum import StrEnum
from typing import Final, NamedTuple

from hookrun.journal.drivers.interface import Lock
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError

COMMIT_WAIT: Final = 60.0


class CellStatus(StrEnum):
    READY = "ready"
    PENDING = "pending"
    UNCERTAIN = "uncertain"
    REVOKED = "revoked"


READY, PENDING, UNCERTAIN, REVOKED = CellStatus

# The statuses from which each status is entered. Nothing leaves REVOKED, and only a new revision
# leaves UNCERTAIN for READY.
_ENTERED_FROM: Final = {
    READY: {PENDING},
    PENDING: {READY},
    UNCERTAIN: {READY, PENDING},
    REVOKED: {READY, PENDING, UNCERTAIN},
}


class Basis(NamedTuple):
    """The stored fact that a cell mirrors. Another node may change it, and cannot shut the cell."""

    # Whoever changes the fact holds this alone.
    lock: Lock
    # It selects whether the fact still holds.
    query: str
    values: tuple[object, ...]


class Cell:
    """Safe to use from any thread. The name appears in errors and identifies nothing."""

    __slots__ = ("_commit", "_lock", "basis", "name", "revision", "status")

    def __init__(self, name: str, basis: Basis | None = None) -> None:
        self.name = name
        self.basis = basis
        self.revision = 0
        self.status = READY
        self._lock = threading.Lock()
        self._commit: Future[None] | None = None

    def __repr__(self) -> str:
        return f"<Cell {self.name!r} {self.status} at {self.revision}>"

    def claim(self) -> "Claim":
        return Claim(self, self.revision)

    async def invalidate(self) -> None:
        """Refuse claims for now. Returns once no COMMIT that relied on this cell is in flight."""
        self._enter(PENDING)
        await self._outlast_commit()

    def publish(self) -> None:
        """Open a new revision, which retires every earlier claim."""
        with self._lock:
            if self.status is not REVOKED:
                self.revision += 1
                self.status = READY

    def restore(self) -> None:
        """The change is known not to have happened, so earlier claims hold again."""
        self._enter(READY)

    def mark_uncertain(self) -> None:
        """Stay shut until the owner has reread its facts from the tables and published them."""
        self._enter(UNCERTAIN)

    async def revoke(self) -> None:
        """Close for good. Once this returns, nothing that claimed the cell commits."""
        self._enter(REVOKED)
        await self._outlast_commit()

    def revoke_nowait(self) -> None:
        """Close for good, though a COMMIT already in flight may still land."""
        self._enter(REVOKED)

    def _enter(self, status: CellStatus) -> None:
        with self._lock:
            if self.status in _ENTERED_FROM[status]:
                self.status = status

    async def _outlast_commit(self) -> None:
        commit = self._commit
        if commit is None or commit.done():
            return
        await asyncio.wait([asyncio.wrap_future(commit)], timeout=COMMIT_WAIT)
        if not commit.done():
            raise HookError(
                StorageCode.OUTCOME_UNKNOWN,
                f"A commit has been in flight for {COMMIT_WAIT:g} s. Check the home's disk.",
            )


class Claim(NamedTuple):
    cell: Cell
    revision: int

    def refusal(self, *, pin: Future[None] | None = None) -> HookError | None:
        """Why the claim does not hold, if it does not.

        If it does, `pin` makes whoever closes the cell wait for that future. Checking and pinning
        are one step, so a revocation comes either before the check or after the COMMIT.
        """
        cell = self.cell
        with cell._lock:
            status = cell.status if cell.revision == self.revision else REVOKED
            if status is READY:
                cell._commit = pin or cell._commit
                return None
        code, problem = _REFUSALS[status]
        return HookError(
            code,
            f"Nothing was written: {cell.name} {problem}.",
            details={"cell": cell.name, "status": str(status)},
        )


def outdated(cell: Cell) -> HookError:
    return HookError(
        StorageCode.STALE,
        f"Nothing was written: another node has changed {cell.name}; try again.",
        details={"cell": cell.name},
    )


_REFUSALS: Final = {
    PENDING: (StorageCode.AUTHORITY_PENDING, "is being changed; try again"),
    UNCERTAIN: (StorageCode.AUTHORITY_PENDING, "is in doubt until a write is confirmed; try again"),
    REVOKED: (StorageCode.AUTHORITY_REVOKED, "has changed or ended since this work began"),
}

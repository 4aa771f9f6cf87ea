"""What a write is, and how it ends."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Final, Generic, Protocol, TypeVar, cast

from hookrun.journal.drivers.interface import Database, Lock
from hookrun.protocol.errors import HookError

__all__ = ["Database", "Lock", "Locks", "Receipt", "WriteOperation", "WriteOutcome", "locks_of"]

T_co = TypeVar("T_co", covariant=True)

Locks = Iterable[Lock]
_EVERYTHING: Final = "everything"


class WriteOperation(Protocol[T_co]):
    """A frozen value that touches only the database, because the writer may run it again.

    Operations compose by calling each other's `apply`, and raise `HookError` to refuse.
    One that has a method `locks` waits, in a cluster, only for those that share one with it.
    """

    def apply(self, db: Database) -> T_co: ...


def locks_of(operation: object) -> Locks:
    """An operation that declares none runs alone."""
    if declared := getattr(operation, "locks", None):
        return Lock(_EVERYTHING, shared=True), *declared()
    return [Lock(_EVERYTHING)]


class WriteOutcome(StrEnum):
    COMMITTED = "committed"
    REFUSED = "refused"
    ROLLED_BACK = "rolled_back"
    # COMMIT failed in a way that does not tell. Read the tables; never send the write again.
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Receipt(Generic[T_co]):
    outcome: WriteOutcome
    value: T_co | None = None
    error: HookError | None = None

    def unwrap(self) -> T_co:
        """What the operation returned, or the reason it did not commit, raised."""
        if self.error:
            raise self.error
        return cast(T_co, self.value)

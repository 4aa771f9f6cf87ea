"""What a write is, and how it ends."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, Protocol, TypeVar, cast

from sqlite_utils import Database

from hookrun.protocol.errors import HookError

__all__ = ["Database", "Receipt", "WriteOperation", "WriteOutcome"]

T_co = TypeVar("T_co", covariant=True)


class WriteOperation(Protocol[T_co]):
    """A frozen value that touches only the database, because the writer may run it again.

    Operations compose by calling each other's `apply`, and raise `HookError` to refuse.
    """

    def apply(self, db: Database) -> T_co: ...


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

"""What an event is. The core knows none but by this value."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from hookrun.journal.store.delivery_claims import LeasedDelivery
from hookrun.journal.store.delivery_replay import DeadLetter
from hookrun.protocol.dto import DeliveryEnvelope
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.registry import Snapshot

# Takes a delivery into a plugin's lane, and returns after the guest has.
Send = Callable[[], Awaitable[object]]


class EventSpec(ABC):
    """A stored row that cannot be read makes any of these raise ValueError.

    An event's *topic* is what, beside its name, decides who hears of it.
    """

    name: str

    @abstractmethod
    def concerned(self, snapshot: Snapshot, topic: str) -> list[Instance]:
        """The subscribers, and those that a change of policy could make subscribers."""

    @abstractmethod
    def subscribers(self, snapshot: Snapshot, topic: str) -> list[Instance]: ...

    @abstractmethod
    def topic(self, letter: DeadLetter, body: bytes) -> str:
        """That of a stored event."""

    @abstractmethod
    def payload(self, body: bytes, delivery: DeliveryEnvelope) -> bytes:
        """What one delivery holds. It is the same on every attempt, and on a replay."""

    @abstractmethod
    def prepare(
        self, row: LeasedDelivery, instance: Instance, permissions: frozenset[str]
    ) -> Send: ...

"""The life of a plugin's worker, as a table. A pair that is missing is a bug in the lane."""

from enum import Enum, StrEnum, auto


class State(StrEnum):
    INACTIVE = auto()
    WAITING = auto()  # for a slot under the cap
    ACTIVATING = auto()
    ACTIVE = auto()
    QUIESCING = auto()
    FAULTED = auto()


class Event(Enum):
    DEMAND = auto()
    WITHDRAW = auto()
    SLOT = auto()
    READY = auto()
    STOP = auto()
    FAULT = auto()
    REAPED = auto()


TRANSITIONS = {
    (State.INACTIVE, Event.DEMAND): State.WAITING,
    (State.WAITING, Event.WITHDRAW): State.INACTIVE,
    (State.WAITING, Event.SLOT): State.ACTIVATING,
    (State.ACTIVATING, Event.READY): State.ACTIVE,
    (State.ACTIVATING, Event.STOP): State.QUIESCING,
    (State.ACTIVATING, Event.FAULT): State.FAULTED,
    (State.ACTIVE, Event.STOP): State.QUIESCING,
    (State.ACTIVE, Event.FAULT): State.FAULTED,
    (State.QUIESCING, Event.REAPED): State.INACTIVE,
    (State.FAULTED, Event.REAPED): State.INACTIVE,
}

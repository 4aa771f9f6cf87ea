"""The life of a plugin's worker, as a table. A pair that is missing is a bug in the lane."""

from enum import Enum, StrEnum, auto


class State(StrEnum):
    INACTIVE = auto()
    WAITING = auto()  # for a slot under the cap
    ACTIVATING = auto()
    ACTIVE = auto()
    QUIESCING = auto()
    FAULTED = auto()


class Trigger(Enum):
    DEMAND = auto()
    WITHDRAW = auto()
    SLOT = auto()
    READY = auto()
    STOP = auto()
    FAULT = auto()
    REAPED = auto()


TRANSITIONS = {
    (State.INACTIVE, Trigger.DEMAND): State.WAITING,
    (State.WAITING, Trigger.WITHDRAW): State.INACTIVE,
    (State.WAITING, Trigger.SLOT): State.ACTIVATING,
    (State.ACTIVATING, Trigger.READY): State.ACTIVE,
    (State.ACTIVATING, Trigger.STOP): State.QUIESCING,
    (State.ACTIVATING, Trigger.FAULT): State.FAULTED,
    (State.ACTIVE, Trigger.STOP): State.QUIESCING,
    (State.ACTIVE, Trigger.FAULT): State.FAULTED,
    (State.QUIESCING, Trigger.REAPED): State.INACTIVE,
    (State.FAULTED, Trigger.REAPED): State.INACTIVE,
}

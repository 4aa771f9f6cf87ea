"""What to do next, given what is on disk. Live commits and recovery read the same tables.

An attempt uses four names. `source` and `target` are public. `stage`, beside the target, is where
a copy is built; `aside`, beside the source, is where a name is checked before it is unlinked.

A crash can fall between a file action and the phase that records it, and a failing database
cannot record compensation at all, so each phase lists the layouts of its neighbours too. The
first rule whose facts all hold wins. A layout that no rule expects is quarantined: a surprise
never deletes bytes.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Final

from hookrun.protocol.finalize import Phase, Route, Slot


class Is(Enum):
    ABSENT = auto()
    PRESENT = auto()
    # Its bytes have the identity that the plan gives for this name.
    OURS = auto()
    # One inode with the target.
    TWIN = auto()
    # A target that is one inode with the source, or that this very run put there. Equal content
    # alone proves nothing.
    PLACED = auto()
    # The journal says that a placeholder may stand here.
    CLAIMED = auto()


class Action(Enum):
    BUILD_STAGE = auto()
    SET_SOURCE_ASIDE = auto()
    INSTALL = auto()
    RETARGET = auto()
    COMMIT = auto()
    WITHDRAW = auto()
    MOVE_BACK = auto()
    RESTORE = auto()
    RELEASE_CLAIM = auto()
    SCRAP_STAGE = auto()
    UNLINK_STAGE = auto()
    DROP_ASIDE = auto()
    RECORD_PREPARED = auto()
    RECORD_STAGED = auto()
    RECORD_PRESERVED = auto()
    RECORD_INSTALLED = auto()
    RECORD_RETIRED = auto()
    FINISH = auto()
    GIVE_UP = auto()
    QUARANTINE = auto()


Fact = tuple[Slot, Is]
Rule = tuple[tuple[Fact, ...], Action]

# Within a rule, facts that need only `stat` come before those that read bytes.
NO_SOURCE: Final[Fact] = "source", Is.ABSENT
ANY_SOURCE: Final[Fact] = "source", Is.PRESENT
SOURCE: Final[Fact] = "source", Is.OURS
TWIN_SOURCE: Final[Fact] = "source", Is.TWIN
NO_TARGET: Final[Fact] = "target", Is.ABSENT
ANY_TARGET: Final[Fact] = "target", Is.PRESENT
TARGET: Final[Fact] = "target", Is.OURS
PLACED: Final[Fact] = "target", Is.PLACED
NO_STAGE: Final[Fact] = "stage", Is.ABSENT
ANY_STAGE: Final[Fact] = "stage", Is.PRESENT
STAGE: Final[Fact] = "stage", Is.OURS
NO_ASIDE: Final[Fact] = "aside", Is.ABSENT
ANY_ASIDE: Final[Fact] = "aside", Is.PRESENT
ASIDE: Final[Fact] = "aside", Is.OURS

# Moves that take two calls, caught between them.
_HALF_MOVES: Final[list[Rule]] = [
    ((("target", Is.CLAIMED),), Action.RELEASE_CLAIM),
    ((("source", Is.CLAIMED),), Action.RELEASE_CLAIM),
    ((("stage", Is.TWIN),), Action.UNLINK_STAGE),
    ((ANY_ASIDE, ANY_SOURCE, ASIDE, SOURCE), Action.DROP_ASIDE),
]
# Until `target_staged`, a stage is an unfinished copy.
_SCRAP: Final[Rule] = (ANY_STAGE, SOURCE), Action.SCRAP_STAGE
# On a direct route, a stage is a link that was taken back.
_WITHDRAWN: Final[Rule] = (STAGE, SOURCE), Action.SCRAP_STAGE
# With the source whole, a copy that has vanished can be made again.
_START_OVER: Final[Rule] = (NO_STAGE, NO_ASIDE, NO_TARGET, SOURCE), Action.RECORD_PREPARED

_IN_PLACE: Final[dict[Phase, list[Rule]]] = {
    "prepared": [((TARGET,), Action.RECORD_INSTALLED)],
    "target_installed": [((TARGET,), Action.COMMIT)],
}

_DIRECT: Final[dict[Phase, list[Rule]]] = {
    "prepared": [
        _WITHDRAWN,
        ((PLACED, TARGET), Action.RECORD_INSTALLED),
        ((NO_TARGET, SOURCE), Action.INSTALL),
        ((ANY_TARGET, SOURCE), Action.RETARGET),
        ((NO_STAGE, TARGET), Action.RECORD_INSTALLED),
    ],
    "target_installed": [
        _WITHDRAWN,
        ((PLACED, TARGET), Action.COMMIT),
        ((NO_TARGET, SOURCE), Action.RECORD_PREPARED),
        ((SOURCE, TARGET), Action.RECORD_PREPARED),
        ((TARGET,), Action.COMMIT),
    ],
}

_BUILD: Final[list[Rule]] = [_SCRAP, ((NO_STAGE, SOURCE), Action.BUILD_STAGE)]
_INSTALL_STAGE: Final[list[Rule]] = [
    ((NO_TARGET, STAGE), Action.INSTALL),
    ((ANY_TARGET, STAGE), Action.RETARGET),
    ((NO_STAGE, TARGET), Action.RECORD_INSTALLED),
]

_STAGED: Final[dict[Phase, list[Rule]]] = {
    "prepared": _BUILD,
    "target_staged": [*_INSTALL_STAGE, _START_OVER],
    "target_installed": [
        ((STAGE,), Action.RECORD_STAGED),
        ((NO_STAGE, NO_SOURCE, TARGET), Action.COMMIT),
        ((NO_STAGE, SOURCE, TARGET), Action.COMMIT),
        _START_OVER,
    ],
}

_RESTORE: Final[Rule] = (NO_SOURCE, ASIDE), Action.RESTORE

_REPLACE: Final[dict[Phase, list[Rule]]] = {
    "prepared": _BUILD,
    "target_staged": [
        ((NO_ASIDE, STAGE, SOURCE), Action.SET_SOURCE_ASIDE),
        ((ASIDE,), Action.RECORD_PRESERVED),
    ],
    "source_preserved": [
        ((NO_ASIDE, SOURCE), Action.RECORD_STAGED),
        *(((ANY_ASIDE, *facts), step) for facts, step in _INSTALL_STAGE),
        _RESTORE,
    ],
    "target_installed": [
        ((STAGE,), Action.RECORD_STAGED),
        ((NO_STAGE, ASIDE, TARGET), Action.COMMIT),
        _RESTORE,
    ],
}

_FORWARD: Final[dict[Route, dict[Phase, list[Rule]]]] = {
    "in_place": _IN_PLACE,
    "rename": _DIRECT,
    "link": _DIRECT,
    "link_tree": _STAGED,
    "copy": _STAGED,
    "replace": _REPLACE,
}

_UNDO_DIRECT: Final[list[Rule]] = [
    _WITHDRAWN,
    ((NO_STAGE, NO_ASIDE, PLACED, SOURCE, TARGET), Action.WITHDRAW),
    ((NO_STAGE, NO_ASIDE, NO_TARGET, ANY_SOURCE), Action.GIVE_UP),
    ((NO_STAGE, NO_ASIDE, SOURCE), Action.GIVE_UP),
]
_UNDO_RENAME: Final[list[Rule]] = [((NO_SOURCE, TARGET), Action.MOVE_BACK), *_UNDO_DIRECT]
_UNDO_BUILD: Final[list[Rule]] = [_SCRAP, ((NO_STAGE, NO_ASIDE), Action.GIVE_UP)]
_UNDO_STAGED: Final[list[Rule]] = [
    ((NO_STAGE, SOURCE, TARGET), Action.WITHDRAW),
    ((NO_STAGE, ASIDE, TARGET), Action.WITHDRAW),
    _RESTORE,
    ((NO_ASIDE, STAGE, SOURCE), Action.RECORD_PREPARED),
    ((NO_STAGE, NO_ASIDE, SOURCE), Action.RECORD_PREPARED),
]

_RETIRED: Final[list[Rule]] = [((ANY_ASIDE,), Action.DROP_ASIDE), ((NO_ASIDE,), Action.FINISH)]
_SET_ASIDE: Final[Rule] = (ANY_ASIDE,), Action.RECORD_RETIRED
_RETIRE_SOURCE: Final[list[Rule]] = [
    _SET_ASIDE,
    ((NO_SOURCE,), Action.FINISH),
    ((TWIN_SOURCE,), Action.SET_SOURCE_ASIDE),
    # The target is read once the source is aside, right before that is removed.
    ((ANY_TARGET, SOURCE), Action.SET_SOURCE_ASIDE),
]
_CLEANUP: Final[dict[Route, list[Rule]]] = {
    # Whatever has the source's name after a rename is somebody else's, unless it is the same inode.
    "rename": [_SET_ASIDE, ((TWIN_SOURCE,), Action.SET_SOURCE_ASIDE), ((), Action.FINISH)],
    "link": _RETIRE_SOURCE,
    "link_tree": _RETIRE_SOURCE,
    "copy": _RETIRE_SOURCE,
    "replace": [_SET_ASIDE, ((), Action.FINISH)],
}


def decide(
    route: Route, phase: Phase, holds: Callable[[Fact], bool], *, keeps_source: bool, undo: bool
) -> Action:
    """`holds` is asked only what the answer depends on, since some answers cost a full read."""
    for facts, step in _rules(route, phase, keeps_source=keeps_source, undo=undo):
        if all(map(holds, facts)):
            return step
    return Action.QUARANTINE


def _rules(route: Route, phase: Phase, *, keeps_source: bool, undo: bool) -> list[Rule]:
    if phase in ("db_committed", "source_retired"):
        if keeps_source:
            return [((), Action.FINISH)]
        return _CLEANUP.get(route, []) if phase == "db_committed" else _RETIRED
    if phase not in _FORWARD[route]:
        return []
    if not undo:
        return _HALF_MOVES + _FORWARD[route][phase]
    if route == "in_place":
        return [((), Action.GIVE_UP)]
    if route in ("rename", "link"):
        return _HALF_MOVES + (_UNDO_RENAME if route == "rename" else _UNDO_DIRECT)
    return _HALF_MOVES + (_UNDO_BUILD if phase == "prepared" else _UNDO_STAGED)

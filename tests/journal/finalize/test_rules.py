"""The recovery table, walked over every layout that the four names can have."""

from itertools import product
from typing import get_args

import pytest

from hookrun.journal.finalize.rules import Action, Is, decide
from hookrun.protocol.finalize import Phase, Route, Slot

# A batch has passes of its own, and asks no rule.
ROUTES = [route for route in get_args(Route) if route != "files"]
ABSENT, OURS, OTHER = "absent", "ours", "other"
COMMITTED = "db_committed", "source_retired"


def decisions():
    layouts = product([ABSENT, OURS, OTHER], repeat=4)
    flags = [False, True]
    for route, phase, states, twins, keeps_source, undo in product(
        ROUTES, get_args(Phase), layouts, flags, flags, flags
    ):
        at = dict(zip(get_args(Slot), states, strict=True))
        if twins and (at["source"] != at["target"] or at["source"] == ABSENT):
            continue

        def holds(fact, at=at, twins=twins):
            slot, state = fact
            return {
                Is.ABSENT: at[slot] == ABSENT,
                Is.PRESENT: at[slot] != ABSENT,
                Is.OURS: at[slot] == OURS,
                Is.TWIN: twins and slot == "source",
                Is.PLACED: twins,
                Is.CLAIMED: False,
            }[state]

        step = decide(route, phase, holds, keeps_source=keeps_source, undo=undo)
        given = {"route": route, "phase": phase, "keeps_source": keeps_source, "undo": undo}
        yield step, {**at, **given, "twins": twins}


@pytest.fixture(scope="module")
def situations():
    """By step, every situation that leads to it."""
    found = {}
    for step, situation in decisions():
        found.setdefault(step, []).append(situation)
    return found


PRECONDITIONS = {
    Action.COMMIT: lambda s: (
        s["target"] == OURS and s["phase"] == "target_installed" and not s["undo"]
    ),
    Action.INSTALL: lambda s: (
        s["target"] == ABSENT
        and s["source" if s["route"] in ("rename", "link") else "stage"] == OURS
    ),
    Action.BUILD_STAGE: lambda s: (s["source"], s["stage"]) == (OURS, ABSENT),
    Action.SCRAP_STAGE: lambda s: s["source"] == OURS,
    Action.WITHDRAW: lambda s: (
        (s["target"], s["stage"]) == (OURS, ABSENT)
        and OURS in (s["source"], s["aside"])
        and (s["twins"] or s["route"] not in ("rename", "link"))
    ),
    Action.MOVE_BACK: lambda s: (s["source"], s["target"]) == (ABSENT, OURS),
    Action.RESTORE: lambda s: (s["source"], s["aside"]) == (ABSENT, OURS),
    Action.SET_SOURCE_ASIDE: lambda s: s["aside"] == ABSENT and (s["source"] == OURS or s["twins"]),
    Action.DROP_ASIDE: lambda s: (
        (s["phase"] == "source_retired" and not s["keeps_source"])
        or (s["aside"], s["source"]) == (OURS, OURS)
    ),
    Action.FINISH: lambda s: (
        s["phase"] in COMMITTED and (s["aside"] == ABSENT or s["keeps_source"])
    ),
    Action.GIVE_UP: lambda s: s["undo"] and (s["route"] == "in_place" or s["aside"] == ABSENT),
}


@pytest.mark.parametrize("step", PRECONDITIONS, ids=lambda step: step.name)
def test_a_step_is_chosen_only_where_it_is_safe(situations, step):
    assert situations[step]
    assert [each for each in situations[step] if not PRECONDITIONS[step](each)] == []


def test_nothing_is_undone_after_the_commit(situations):
    after = {
        step for step, each in situations.items() if any(s["phase"] in COMMITTED for s in each)
    }
    assert after == {
        Action.SET_SOURCE_ASIDE,
        Action.RECORD_RETIRED,
        Action.DROP_ASIDE,
        Action.FINISH,
        Action.QUARANTINE,
    }


def test_with_nothing_of_ours_in_sight_the_only_way_on_is_quarantine(situations):
    for step, each in situations.items():
        for s in each:
            unknown = OURS not in [s[slot] for slot in get_args(Slot)]
            if unknown and not s["undo"] and s["phase"] not in COMMITTED:
                assert step is Action.QUARANTINE, s

"""Journal rows as people read them: the audit record, and where an entry's bytes are now."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Final, Literal

from msgspec.structs import replace

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.batch.actions import (
    Batch,
    Content,
    Holder,
    aside_path,
    stage_path,
    stored_batch,
)
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.disk import Disk, FinalizePolicy
from hookrun.journal.finalize.errors import Mismatch
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.plan import Plan, slot_paths, stored_plan
from hookrun.journal.finalize.watch import UNWATCHED
from hookrun.journal.store.finalize import JournalRow
from hookrun.protocol.finalize import EntryState, Explanation, JournalEntry, Place, Slot

_Holding = Literal["nothing", "original", "replacement", "other", "unknown"]

_ADVICE: Final[dict[EntryState, str]] = {
    "open": (
        "A running supervisor retries this by itself. `hookctl recover {id}` tries now; add "
        "`--retry` to stop waiting for a volume, or `--resolve` to close the entry as it is."
    ),
    "quarantined": (
        "Nothing more is moved or deleted until you choose. Put the files right and run "
        "`hookctl recover {id} --retry`; or keep what you want of them and run "
        "`hookctl recover {id} --resolve`, which closes the entry and touches no file."
    ),
    "completed": "The task is complete, and the entry is only a record.",
    "rolled_back": "The download was left where it was. It can be finalized again.",
    "resolved": "An operator closed the entry. Any file still listed is yours to keep or remove.",
}
_ROLL_BACK: Final = " `hookctl recover {id} --roll-back` returns the download to where it was."


def entry_of(row: JournalRow) -> JournalEntry:
    columns = {name: getattr(row, name) for name in row.__struct_fields__ if name != "plan"}
    entry = JournalEntry(**columns, committed=row.committed)
    if not (plan := _readable_plan(row)):
        return entry
    discarded = 0
    if plan.replacement and row.state == "rolled_back":
        discarded = plan.installed.size
    elif plan.replacement and row.state == "completed" and not (plan.keeps_source or row.problem):
        discarded = plan.original.size
    promoted = plan.added_bytes if plan.route == "files" else plan.installed.size
    return replace(
        entry,
        purpose=plan.purpose,
        mode=plan.mode,
        route="replace" if plan.replacement else plan.route,
        method=None
        if plan.route == "in_place"
        else "link"
        if plan.route == "link"
        else plan.method,
        kind=plan.installed.kind,
        sha256=plan.installed.sha256,
        replacement_owner=plan.replacement.plugin_id if plan.replacement else None,
        contributors=plan.contributors,
        promoted_bytes=promoted if row.committed else 0,
        discarded_bytes=discarded,
        compensated=row.state == "rolled_back",
    )


def explain(row: JournalRow, batch: bytes) -> Explanation:
    """Reads every byte that it vouches for, and changes nothing."""
    plan, disk = _readable_plan(row), Disk(Effects(), FinalizePolicy())
    inspector = Inspector(disk, UNWATCHED, reuse=False)
    places = None
    with suppress(Mismatch), Files(disk, inspector) as files:
        places = list(_places_in(row.id, stored_batch(batch), files))
    if places is None:
        paths = slot_paths(row)
        holdings = {path: _holding(inspector, path, plan) for path in set(paths.values())}
        places = [Place(role=slot, path=path, holds=holdings[path]) for slot, path in paths.items()]
    advice = _ADVICE[row.state] + ("" if row.finished or row.committed or not plan else _ROLL_BACK)
    return Explanation(
        entry=entry_of(row),
        places=places,
        advice=advice.format(id=row.id),
    )


def _places_in(entry_id: str, batch: Batch, files: Files) -> Iterator[Place]:
    """Each public name, and each private one that is in use."""
    expected: dict[str, tuple[Slot, Content | None]] = {}
    for number, addition in enumerate(batch.additions):
        expected[addition.origin] = "source", addition.content
        expected[addition.path] = "target", addition.content
        expected[stage_path(entry_id, number, addition)] = "stage", addition.content
    for number, removal in enumerate(batch.removals):
        expected.setdefault(removal.path, ("source", removal.content))
        expected[aside_path(entry_id, number, removal)] = "aside", removal.content
    for path, (role, content) in expected.items():
        holds: _Holding = "nothing"
        try:
            if files.stat(path):
                holds = "original" if content and files.holds(Holder(path, content)) else "other"
        except OSError:
            holds = "unknown"
        if holds != "nothing" or role in ("source", "target"):
            yield Place(role=role, path=path, holds=holds)


def _holding(inspector: Inspector, path: str, plan: Plan | None) -> _Holding:
    parent, name = os.path.split(path)
    try:
        with Folder.open(parent) as folder:
            spot = Spot(folder, name)
            if not spot.stat():
                return "nothing"
            if not plan:
                return "unknown"
            if inspector.matches(spot, plan.original):
                return "original"
            replaced = plan.replacement and inspector.matches(spot, plan.installed)
            return "replacement" if replaced else "other"
    except (OSError, ValueError):
        return "unknown"


def _readable_plan(row: JournalRow) -> Plan | None:
    try:
        return stored_plan(row)
    except Mismatch:
        return None

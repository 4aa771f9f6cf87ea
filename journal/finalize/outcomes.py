"""What became of each file of an entry, as the journal keeps it and as people read it."""

import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from hookrun.journal.finalize.contents import Choice, Member
from hookrun.journal.finalize.errors import Mismatch
from hookrun.journal.finalize.plan import decode, encode, stored_plan
from hookrun.journal.store.finalize import FileRow, last_committed_row, list_files
from hookrun.journal.writer.failures import damaged_database
from hookrun.journal.writer.operation import Database
from hookrun.protocol.finalize import FileFate, FileOutcome
from hookrun.protocol.tasks import Task


def outcome_of(
    number: int, member: Member, choice: Choice | None, *, whole: bool = False
) -> FileOutcome:
    """Without a target yet. With `whole`, the download is not taken apart."""
    decision, archive = choice.decision if choice else None, member.outermost_archive
    fate: FileFate = "placed"
    if archive and (whole or not (decision and decision.path)):
        fate = "unused"
    elif member.partial and not whole:
        fate = "partial"
    elif decision and decision.leave and not whole:
        fate = "left_out"
    return FileOutcome(
        id=number,
        name=member.name,
        source=archive.path if archive else member.path,
        unpacked=archive is not None,
        size=member.size,
        outcome=fate,
        library=decision.library if decision and not whole else None,
        plugin_id=choice.plugin_id if choice else None,
        rule=decision.rule if decision else None,
        warning=decision.warning if decision else None,
    )


def outcomes_of_whole(files: Iterable[tuple[Member, Choice | None]]) -> list[FileOutcome]:
    return [outcome_of(number, *each, whole=True) for number, each in enumerate(files)]


def carried(
    outcomes: Iterable[FileOutcome], source: str, target: str, plugin_id: str | None
) -> Iterator[FileOutcome]:
    """With their targets, for a download that goes from `source` to `target` as a whole."""
    for each in outcomes:
        yield (
            each
            if each.unpacked
            else replace(
                each,
                outcome="in_place" if source == target else "placed",
                target=target + each.source[len(source) :],
                plugin_id=each.plugin_id or plugin_id,
            )
        )


def whole_download(source: str, size: int) -> FileOutcome:
    name = os.path.basename(source)
    return FileOutcome(id=0, name=name, source=source, size=size, outcome="placed")


def file_rows(outcomes: Iterable[FileOutcome]) -> list[FileRow]:
    return [
        FileRow(each.id, each.source, each.target, encode(replace(each, source="", target=None)))
        for each in outcomes
    ]


def outcomes_of_task(db: Database, task: Task, after: int | None, limit: int) -> list[FileOutcome]:
    """Those of its last finalize or undo."""
    row = last_committed_row(db, task.id)
    if row is None or row.created_at < task.created_at:
        return []
    try:
        plan = stored_plan(row)
        outcomes = [
            replace(decode(each.details, FileOutcome), source=each.source, target=each.target)
            for each in list_files(db, row.id, after, limit)
        ]
    except Mismatch as mismatch:
        raise damaged_database(mismatch) from None
    if plan.route == "files":
        return outcomes
    if not outcomes and after is None:
        outcomes = [whole_download(row.source, plan.original.size)]
    return list(carried(outcomes, row.source, row.target, plan.placed_by))

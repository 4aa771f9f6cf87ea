"""What has been dealt with in the watched folders. These rows outlast their reports."""

import os
from collections.abc import Collection, Mapping

from msgspec import Struct

from hookrun.journal.store import lock_keys
from hookrun.journal.store.reports import ImportReports
from hookrun.journal.writer.operation import Database, Locks


def watched_entries(db: Database, folder: str) -> dict[str, bytes]:
    rows = db.execute(
        "SELECT name, marks FROM watched_entries WHERE home = ? AND folder = ?",
        [db.node, os.fsencode(folder)],
    )
    return {os.fsdecode(name): marks for name, marks in rows}


class NoteEntries(Struct, frozen=True):
    """With their reports, so that no crash leaves an entry reported twice, or never."""

    folder: str
    marks: Mapping[str, bytes]
    reports: ImportReports

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> None:
        self.reports.apply(db)
        for name, marks in self.marks.items():
            db.execute(
                """INSERT INTO watched_entries (home, folder, name, marks) VALUES (?, ?, ?, ?)
                   ON CONFLICT (home, folder, name) DO UPDATE SET marks = excluded.marks""",
                [db.node, os.fsencode(self.folder), os.fsencode(name), marks],
            )


class ForgetEntries(Struct, frozen=True):
    folder: str
    names: Collection[str]

    def locks(self) -> Locks:
        return [lock_keys.REPORTS]

    def apply(self, db: Database) -> None:
        for name in self.names:
            db.execute(
                "DELETE FROM watched_entries WHERE home = ? AND folder = ? AND name = ?",
                [db.node, os.fsencode(self.folder), os.fsencode(name)],
            )

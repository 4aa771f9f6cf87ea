"""How many reports are unsettled, and which of them need the operator."""

import os

from hookrun.journal.finalize.folders import Folder
from hookrun.journal.inbox import SUFFIX
from hookrun.journal.store.lock import home_owner
from hookrun.journal.store.reports import count_delayed_reports, count_reports
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import IngestCode
from hookrun.protocol.inbox import InboxCounts
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.downloads.ingest.places import resolve
from hookrun.supervisor.home import Home
from hookrun.supervisor.settings.ingest import IngestTables, watch_settings


class Backlog:
    def __init__(self, db: Database, home: Home, tables: IngestTables) -> None:
        self._db = db
        self._home = home
        self._watched = watch_settings(tables).folders
        self._unreadable: list[str] = []
        own = os.path.realpath(home.inbox)
        folders = {resolve(table.inbox, tables) for table in tables.values() if table.inbox}
        # The home's own inbox is made by whoever needs it first.
        folders |= {own} if os.path.lexists(own) else set()
        self.unimported = sum(map(self._count_files, sorted(folders)))
        self.counts = InboxCounts(
            waiting=count_reports(db, "waiting") + self.unimported,
            failed=count_reports(db, "failed"),
        )

    def warnings(self) -> list[Notice]:
        failed, delayed = self.counts.failed, count_delayed_reports(self._db)
        concerns = [
            (
                failed,
                IngestCode.REPORTS_FAILED,
                f"Reports from downloaders that failed: {failed}. "
                "`hookctl ingest list --state failed` says why; then retry or dismiss them.",
            ),
            (
                delayed,
                IngestCode.REPORTS_WAITING,
                f"Reports from downloaders that are held up: {delayed}. "
                "`hookctl ingest list --state waiting` says why.",
            ),
            (
                self.unimported and home_owner(self._home.root) is None,
                IngestCode.REPORTS_WAITING,
                f"Reports that are not yet imported: {self.unimported}. "
                "Run `hookctl serve`, or `hookctl ingest drain`.",
            ),
            (
                self._watched and home_owner(self._home.root) is None,
                IngestCode.NOT_WATCHING,
                "Nothing watches the folders of ingest.watch. Run `hookctl serve`.",
            ),
            *((True, IngestCode.INBOX_UNUSABLE, problem) for problem in self._unreadable),
        ]
        return [Notice(code=code.value, message=text) for holds, code, text in concerns if holds]

    def _count_files(self, folder: str) -> int:
        try:
            with Folder.open(folder) as held, os.scandir(held.fd) as entries:
                files = (each.name for each in entries if each.is_file(follow_symlinks=False))
                return sum(name.endswith(SUFFIX) for name in files)
        except OSError as error:
            self._unreadable.append(f"The inbox {folder} cannot be read ({error.strerror}).")
            return 0

"""`host.inbox`: what downloaders have reported."""

import builtins
from typing import Annotated

from msgspec import Meta

from hookrun.protocol.dto import UnixMs
from hookrun.protocol.inbox import AdapterName, InboxCounts, InboxReport, ReportState
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report
from hookrun.supervisor.api.operations.signature import Limit

ReportId = Annotated[int, Meta(ge=0, le=2**53)]


class Inbox(Namespace[Mode]):
    @report
    def list(
        self,
        *,
        state: ReportState | None = None,
        since: UnixMs | None = None,
        limit: Limit = 100,
        after: ReportId | None = None,
        before: ReportId | None = None,
        newest: bool = False,
    ) -> builtins.list[InboxReport]:
        """Imported reports, oldest first. `after` is the id of the last one already seen.

        With `newest` they are the last `limit` of those that match, and not the first;
        `before` pages back.
        """
        from hookrun.journal.store.reports import list_reports

        return list_reports(
            self._view.db,
            state=state,
            since=since,
            after=after,
            before=before,
            limit=limit,
            newest=newest,
        )

    @report
    def place_adapter(self, name: AdapterName) -> str:
        """Put the `sh` adapter into its downloader's shared inbox. Returns the path there."""
        from hookrun.supervisor.downloads.ingest.sh_adapter import place_adapter

        return place_adapter(name, self._view.settings.ingest)

    @report
    def unimported(self) -> int:
        """How many reports are still files in an inbox, and so are not in `list`."""
        from hookrun.supervisor.api.status import inbox_backlog

        return inbox_backlog(self._view).unimported

    @operation
    async def drain(self) -> InboxCounts:
        """Import what is in the inboxes, and return once no report is due or being worked on."""
        from hookrun.supervisor.downloads.ingest.counting import Backlog

        await self._downloads.ingest.drain()
        core = self._core
        return (await core.store.read(Backlog, core.home, core.settings.current.ingest)).counts

    @operation
    async def retry(self, report_id: ReportId | None = None) -> builtins.list[int]:
        """Make a failed report due again, or all of them. Returns their ids."""
        return await self._downloads.ingest.retry(report_id)

    @operation
    async def dismiss(self, report_id: ReportId | None = None) -> builtins.list[int]:
        """Mark a failed report as ignored, or all of them. Returns their ids."""
        from hookrun.journal.store.reports import DismissReports

        return await self._core.store.writer.write(DismissReports(report_id))

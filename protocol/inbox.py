"""What downloaders have reported, as the public API returns it."""

from typing import Literal

from hookrun.protocol.finalize import FileOutcome
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Notice

Downloader = Literal["aria2", "transmission", "qbittorrent", "yt-dlp"]
Reporter = Literal[Downloader, "watch"]
AdapterName = Literal["aria2", "aria2-bt", "aria2-error", "transmission", "qbittorrent", "yt-dlp"]
ReportState = Literal["waiting", "done", "duplicate", "ignored", "failed"]


class InboxReport(Record, frozen=True, kw_only=True):
    id: int
    state: ReportState
    # What the adapter wrote: `downloader`, `event`, `path` and so on. Empty if it is malformed.
    fields: dict[str, str]
    # The shared inbox that it came through, if it did.
    shared_inbox: str | None
    # For a duplicate, the task of the report that it repeats.
    task_id: str | None
    # Why it failed, was ignored, or is waiting for another attempt.
    reason: Notice | None
    attempts: int
    received_at: int
    next_attempt_at: int | None


class InboxCounts(Record, frozen=True, kw_only=True):
    # Includes the files in the home's inbox that no owner has imported yet.
    waiting: int
    failed: int


class Imported(Record, frozen=True, kw_only=True):
    """What `import_path` did with one download, or would do."""

    source: str
    # None after a dry run, and if there was nothing to add.
    task_id: str | None = None
    files: list[FileOutcome] = []
    warnings: list[Notice] = []

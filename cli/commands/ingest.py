"""`hookctl ingest`. Downloaders run it for every file, so its commands load lazily too."""

import click

from hookrun.cli.lazy import LazyGroup

COMMANDS = {
    "setup": ("setup", "Print the lines to paste into a downloader's configuration."),
    "aria2": ("adapters", "Report a download of aria2."),
    "transmission": ("adapters", "Report a torrent of Transmission."),
    "qbittorrent": ("adapters", "Report a torrent of qBittorrent."),
    "yt-dlp": ("adapters", "Report a download of yt-dlp."),
    "list": ("reports", "List the reports, and what became of each."),
    "drain": ("reports", "Work through the reports that are waiting."),
    "retry": ("reports", "Try failed reports again."),
    "dismiss": ("reports", "Stop counting failed reports."),
}


@click.group(cls=LazyGroup, package="hookrun.cli.ingest", table=COMMANDS)
def ingest() -> None:
    """Take finished downloads from a downloader.

    A report is on disk before anything else happens, and the exit status is 0 from then on.
    Reporting the same download again changes nothing.
    """

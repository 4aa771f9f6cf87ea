"""Undoes what a downloader passes down to the programs that it starts."""

import signal


def keep_exit_statuses() -> None:
    """aria2 ignores SIGCHLD. That survives exec, and would make every ffmpeg job a failure."""
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)

"""The host's own log, for the commands that run unattended."""

import logging
import os

from hookrun.supervisor import printable


def log_to_stderr(level: str) -> None:
    handler = logging.StreamHandler()
    # The systemd journal stamps each line itself.
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler.setFormatter(_OneLine(f"{stamp}%(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("hookrun").setLevel(level.upper())


class _OneLine(logging.Formatter):
    """A file's name or a plugin's message cannot forge a record or reach the terminal raw."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

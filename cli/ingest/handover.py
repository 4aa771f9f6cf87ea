"""Leaves a report in the inbox, and makes sure that an owner sees it.

With an owner watching, this is all that runs, so it imports neither click nor the runtime.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.supervisor.home import Home


def hand_over(home: Home, fields: Mapping[str, str]) -> int:
    """The exit status: 0 once the report is on disk, whatever then becomes of it."""
    fields = dict(fields)
    with suppress(FileNotFoundError):
        fields["cwd"] = os.getcwd()
    try:
        inbox.drop(home.inbox, fields, Effects())
    except OSError:
        if not _make_inbox_and_drop(home, fields):
            return 1
    if not inbox.is_watched(home.inbox):
        _see_through(home)
    return 0


def _make_inbox_and_drop(home: Home, fields: Mapping[str, str]) -> bool:
    from hookrun.journal.store.folder import prepare_folder
    from hookrun.protocol.codes import IngestCode
    from hookrun.protocol.errors import HookError

    try:
        prepare_folder(home.root)
        inbox.prepare(home.inbox, Effects())
        inbox.drop(home.inbox, fields, Effects())
    except (OSError, HookError) as error:
        problem = f"{dict(fields)} could not be left in {home.inbox}: {error}"
        _complain(f"error: {HookError(IngestCode.INBOX_UNUSABLE, problem)}")
        return False
    return True


def _see_through(home: Home) -> None:
    from hookrun.cli.children import keep_exit_statuses
    from hookrun.cli.shell import Purpose, writing
    from hookrun.protocol.errors import HookError

    keep_exit_statuses()
    try:
        with writing(Purpose.TASKS, home) as host:
            host.inbox.drain()
    except HookError as error:
        _complain(f"warning: The report waits in {home.inbox}, because of this: {error}")


def _complain(text: str) -> None:
    """Also to the system log, since most downloaders throw our output away."""
    import syslog

    from hookrun.protocol.text import printable

    syslog.syslog(syslog.LOG_ERR, f"hookctl: {printable(text)}")
    with suppress(OSError):
        sys.stderr.write(f"{printable(text)}\n")

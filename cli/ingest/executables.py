"""Programs for the downloaders that can pass no arguments of ours. They read HOOKCTL_HOME.

One runs for every download, so nothing here imports click.
"""

import os
import sys
from contextlib import suppress

from hookrun import supervisor
from hookrun.cli.environment import choose_home, keep_exit_statuses


def aria2() -> int:
    return _aria2("complete")


def aria2_seeding() -> int:
    return _aria2("seeding")


def aria2_error() -> int:
    return _aria2("error")


def transmission() -> int:
    if "TR_TORRENT_DIR" not in os.environ:
        return _usage("no arguments, by Transmission's script-torrent-done-filename")
    return hand_over(choose_home(), transmission_fields())


def aria2_fields(event: str, gid: str, files: str, path: str) -> dict[str, str]:
    return {"downloader": "aria2", "event": event, "id": gid, "files": files, "path": path}


def transmission_fields() -> dict[str, str]:
    return {
        "downloader": "transmission",
        "save_path": os.environ.get("TR_TORRENT_DIR", ""),
        "name": os.environ.get("TR_TORRENT_NAME", ""),
        "hash": os.environ.get("TR_TORRENT_HASH", ""),
        "version": os.environ.get("TR_APP_VERSION", ""),
        "category": os.environ.get("TR_TORRENT_LABELS", "").partition(",")[0],
    }


def hand_over(home: str, fields: dict[str, str]) -> int:
    """The exit status: 0 once the report is on disk, whatever then becomes of it."""
    try:
        watched = supervisor.drop_report(home, fields)
    except supervisor.HookError as error:
        _complain(f"error: {error}")
        return 1
    if not watched:
        _see_through(home)
    return 0


def _see_through(home: str) -> None:
    from hookrun.cli.shell import writing

    keep_exit_statuses()
    try:
        with writing("tasks", home) as host:
            host.inbox.drain()
    except supervisor.HookError as error:
        _complain(f"warning: The report waits in the inbox of {home}, because of this: {error}")


def _aria2(event: str) -> int:
    if len(sys.argv[1:]) != len(("GID", "NUM_FILES", "PATH")):
        return _usage("GID NUM_FILES PATH, by one of aria2's hooks")
    return hand_over(choose_home(), aria2_fields(event, *sys.argv[1:]))


def _usage(how: str) -> int:
    sys.stderr.write(f"This program is run with {how}. See `hookctl ingest setup --help`.\n")
    return 2


def _complain(text: str) -> None:
    """Also to the system log, since most downloaders throw our output away."""
    import syslog

    syslog.syslog(syslog.LOG_ERR, f"hookctl: {supervisor.printable(text)}")
    with suppress(OSError):
        sys.stderr.write(f"{supervisor.printable(text)}\n")

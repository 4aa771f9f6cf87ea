"""Programs for the downloaders that can pass no arguments of ours. They read HOOKCTL_HOME."""

import os
import sys

from hookrun.cli.home import choose_home
from hookrun.cli.ingest.handover import hand_over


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
        "category": os.environ.get("TR_TORRENT_LABELS", "").partition(",")[0],
    }


def _aria2(event: str) -> int:
    if len(sys.argv[1:]) != len(("GID", "NUM_FILES", "PATH")):
        return _usage("GID NUM_FILES PATH, by one of aria2's hooks")
    return hand_over(choose_home(), aria2_fields(event, *sys.argv[1:]))


def _usage(how: str) -> int:
    sys.stderr.write(f"This program is run with {how}. See `hookctl ingest setup --help`.\n")
    return 2

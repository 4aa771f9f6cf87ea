"""Where Transmission and qBittorrent have put a torrent, which is not always where they say."""

import os
import re
from itertools import islice
from pathlib import PurePosixPath
from typing import Final

from hookrun.journal.finalize.folders import is_within
from hookrun.protocol.codes import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.downloads.ingest.places import Places, is_beneath
from hookrun.supervisor.downloads.tasks.sizes import files_in

_RESERVED: Final = re.compile(r'[\x00-\x1f"*/:<>?\\|]')
_DEVICE: Final = re.compile(r"\A(CON|PRN|AUX|NUL|COM[1-9]|LPT[1-9])(?=\.|\Z)", re.IGNORECASE)


def transmission_path(save_path: str, name: str, version: str, places: Places) -> str:
    """Transmission reports the name that the torrent's maker gave, and cleans it on disk."""
    levels = name.split("/")
    in_3 = _DEVICE.sub(r"\1_", _RESERVED.sub("_", name)).lstrip(" ").rstrip(" .")
    in_4_0 = "/".join(
        _RESERVED.sub("_", _DEVICE.sub(r"_\1", level.strip(" \t\n\v\f\r").rstrip(".")))
        for level in levels
    )
    since_4_1 = re.sub(r"[\x00-\x1f]", "_", name)
    own = in_3 if version.startswith("3.") else in_4_0 if version.startswith("4.0.") else name
    # A name that the user has changed is not cleaned, and a report need not give a version.
    spellings = [each for each in (own, name, since_4_1, in_4_0, in_3) if each]
    named = _first_present(save_path, spellings, places) or name
    return _own_path(f"{save_path}/{named}", save_path, places)


def qbittorrent_paths(
    content: str, save_path: str, save_dir: str | None, places: Places
) -> list[str]:
    """Where the torrent belongs, and then any place that it is still leaving."""
    path, leaving = _own_path(content, save_path, places), []
    if save_path and not is_beneath(content, save_path):
        # It reports from the folder for incomplete torrents, and we are not told where that ends.
        levels = PurePosixPath(content).parts
        tails = ["/".join(levels[at:]) for at in range(1, len(levels))]
        tail = _first_present(save_path, tails, places) or os.path.basename(path)
        path, leaving = _own_path(f"{save_path}/{tail}", save_path, places), [path]
    # Of a torrent that has one file in a folder, it names the file.
    top = top_level(path, save_path, places)
    is_own = top and os.path.lexists(path) and not (save_dir and is_within(save_dir, top))
    if top and is_own and len(list(islice(files_in(top), 2))) == 1:
        path = top
    return [path, *leaving]


def top_level(path: str, save_path: str, places: Places) -> str | None:
    """The entry of the downloader's folder that is, or holds, our `path`."""
    folder = save_path and os.path.realpath(places.local(save_path))
    if not (folder and is_beneath(path, folder)):
        return None
    top = os.path.join(folder, PurePosixPath(path).relative_to(folder).parts[0])
    return top if places.allows(top) else None


def _first_present(folder: str, names: list[str], places: Places) -> str | None:
    return next((name for name in names if os.path.lexists(places.local(f"{folder}/{name}"))), None)


def _own_path(named: str, save_path: str, places: Places) -> str:
    folder = save_path and os.path.realpath(places.local(save_path))
    if folder and is_within(folder, places.local(named)):
        advice = "The torrent has no folder of its own, so its files cannot be told from others."
        raise HookError(IngestCode.NO_OWN_FOLDER, f"{advice} Let the downloader create subfolders.")
    return places.download(named)

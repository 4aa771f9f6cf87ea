"""aria2 names only the first file of a download, and reports much that is no download."""

import os
from itertools import islice, takewhile
from pathlib import Path

from hookrun.protocol.codes import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.downloads.ingest.places import Places, files_in, is_beneath

# aria2 goes on to download what these describe, and reads them again when it resumes a session.
_DESCRIPTIONS = (".torrent", ".meta4", ".metalink")


def refuse_non_download(files: int, named: str, *, failed: bool) -> None:
    name = os.path.basename(named)
    if files == 0 or not (name or failed):
        raise HookError(IngestCode.NOT_A_DOWNLOAD, "aria2 reported no file.")
    describes = files == 1 and name.lower().endswith(_DESCRIPTIONS)
    if not failed and (describes or name.startswith(("[METADATA]", "[MEMORY]"))):
        raise HookError(IngestCode.NOT_A_DOWNLOAD, f"{name} only describes a download.")


def is_in_use(root: str) -> bool:
    """aria2 keeps a control file beside a download until it has stopped seeding it."""
    return os.path.lexists(f"{root}.aria2")


def find_root(first: str, files: int, save_dir: str | None, places: Places) -> str:
    """The file or folder that is the whole download. Never the save folder, or one above it."""
    bounded = save_dir is not None and is_beneath(first, save_dir)

    def may_be_root(folder: Path) -> bool:
        inside = is_beneath(str(folder), save_dir) if save_dir and bounded else bool(folder.name)
        return inside and places.allows(str(folder))

    folders = [str(folder) for folder in takewhile(may_be_root, Path(first).parents)]
    if controlled := next(filter(is_in_use, [first, *folders]), None):
        return controlled
    if files == 1:
        return first
    if not os.path.lexists(first):
        return folders[-1] if bounded and folders else first
    for at, folder in enumerate(folders):
        held = sum(1 for _ in islice(files_in(folder), files + 1))
        if held >= files and bounded:
            # A torrent whose files all lie in one subfolder.
            wrappers = takewhile(lambda above: len(os.listdir(above)) == 1, folders[at + 1 :])
            return [folder, *wrappers][-1]
        if held == files:
            return folder
        if held > files:
            break
    if bounded and folders:
        return folders[-1]
    advice = f"No folder above {first} holds its {files} files alone. Set ingest.aria2.save_dir"
    raise HookError(IngestCode.NEEDS_SAVE_DIR, f"{advice} to the folder that aria2 saves to.")

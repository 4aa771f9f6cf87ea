"""Puts the script that reports from a container into a shared inbox."""

import os
from functools import partial
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import get_args

from hookrun.journal.finalize.folders import Folder
from hookrun.protocol.codes import HostCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.inbox import AdapterName, Downloader
from hookrun.supervisor.downloads.ingest.places import resolve
from hookrun.supervisor.settings.ingest import IngestTables


def place_adapter(name: AdapterName, tables: IngestTables) -> str:
    """Write the script, and return its path as the downloader sees it."""
    downloader = next(each for each in get_args(Downloader) if name.startswith(each))
    settings = tables.get(downloader)
    if not (settings and settings.inbox):
        advice = "a folder that both can write to, with save_dir and path_map beside it"
        raise HookError(HostCode.INVALID_SETTINGS, f"Set ingest.{downloader}.inbox to {advice}.")
    script = Path(settings.inbox, f"{name}.sh")
    try:
        with Folder.open(resolve(settings.inbox, tables)) as inbox:
            _write_script(inbox.fd, script.name)
    except OSError as error:
        problem = f"{script} cannot be written ({error.strerror})."
        raise HookError(IngestCode.INBOX_UNUSABLE, problem) from error
    for theirs, ours in sorted(settings.path_map.items(), key=lambda pair: -len(pair[1])):
        if script.is_relative_to(ours):
            return str(PurePosixPath(theirs, script.relative_to(ours)))
    return str(script)


def _write_script(folder: int, name: str) -> None:
    """Others write to this folder, so the name is replaced and never opened."""
    hidden = f".{os.urandom(8).hex()}"
    with open(hidden, "xb", opener=partial(os.open, dir_fd=folder)) as fresh:
        fresh.write(resources.files(__package__).joinpath("adapter.sh").read_bytes())
        os.fchmod(fresh.fileno(), 0o755)
    os.replace(hidden, name, src_dir_fd=folder, dst_dir_fd=folder)

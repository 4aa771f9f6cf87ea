"""`hookctl ingest setup`."""

import json
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Final, get_args

import click

from hookrun.cli.output import print_line, say
from hookrun.cli.shell import current_home
from hookrun.journal.finalize.folders import Folder
from hookrun.protocol.codes import HostCode, IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.inbox import Downloader
from hookrun.supervisor.downloads.ingest.places import resolve
from hookrun.supervisor.settings.ingest import IngestTables
from hookrun.supervisor.settings.tree import load_settings

_ARIA2_HOOKS: Final = {
    "on-download-complete": "aria2",
    "on-bt-download-complete": "aria2-bt",
    "on-download-error": "aria2-error",
}
_QBITTORRENT_FIELDS: Final = {"save_path": "%D", "category": "%L", "hash": "%I", "id": "%K"}
_WHERE: Final = {
    "aria2": "Add to aria2.conf:",
    "transmission": "Stop Transmission, and set in its settings.json:",
    "qbittorrent": "Under Options, Downloads, run this program on torrent finished:",
    "yt-dlp": "Add to yt-dlp's configuration file, or to its command line:",
}


@click.command()
@click.argument("downloader", type=click.Choice(get_args(Downloader)))
@click.option(
    "--container",
    is_flag=True,
    help="Put the sh adapter into ingest.<downloader>.inbox, and print the lines for that.",
)
def setup(downloader: Downloader, container: bool) -> None:
    """Print the lines to paste into a downloader's configuration."""
    home = current_home()
    tables = load_settings(home.settings_file).ingest
    if container:
        lines = _lines(downloader, lambda name: _place_adapter(name, downloader, tables), None)
    else:
        lines = _lines(downloader, lambda name: _program(f"hookctl-{name}"), home.root)
    say(_WHERE[downloader])
    for line in lines:
        print_line(line)
    if not container and downloader in ("aria2", "transmission"):
        say(f"Start it as this user, with HOOKCTL_HOME={shlex.quote(str(home.root))}.")


def _lines(downloader: Downloader, adapter: Callable[[str], str], home: Path | None) -> list[str]:
    if downloader == "aria2":
        return [f"{hook}={adapter(name)}" for hook, name in _ARIA2_HOOKS.items()]
    if downloader == "transmission":
        program = json.dumps(adapter(downloader), ensure_ascii=False)
        return [
            '"script-torrent-done-enabled": true,',
            f'"script-torrent-done-filename": {program},',
        ]
    command = (
        [_program("hookctl"), "--home", str(home), "ingest", downloader]
        if home
        else [adapter(downloader)]
    )
    if downloader == "qbittorrent":
        fields = {"content_path" if home else "path": "%F", **_QBITTORRENT_FIELDS}
        spell = (lambda key: f"--{key.replace('_', '-')}") if home else str
        command += [f"{spell(key)}={value}" for key, value in fields.items()]
        return [" ".join(f'"{word}"' for word in command)]
    arguments = (
        "--id=%(id)q --url=%(webpage_url)q -- %(filepath)q"
        if home
        else "id=%(id)q url=%(webpage_url)q path=%(filepath)q"
    )
    return [shlex.join(["--exec", f"{shlex.join(command).replace('%', '%%')} {arguments}"])]


def _program(name: str) -> str:
    places = [os.path.dirname(os.path.abspath(sys.argv[0])), sysconfig.get_path("scripts")]
    return shutil.which(name, path=os.pathsep.join(places)) or shutil.which(name) or name


def _place_adapter(name: str, downloader: Downloader, tables: IngestTables) -> str:
    """Write the script, and return its path as the downloader sees it."""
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
        raise HookError(IngestCode.INBOX_UNUSABLE, problem) from None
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

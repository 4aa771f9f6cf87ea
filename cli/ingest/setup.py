"""`hookctl ingest setup`."""

import json
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final, get_args

import click

from hookrun import supervisor
from hookrun.cli.output import print_line, say
from hookrun.cli.shell import current_home
from hookrun.supervisor import Downloader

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
    if container:
        lines = _lines(downloader, supervisor.read_home(home).inbox.place_adapter, None)
    else:
        lines = _lines(downloader, lambda name: _program(f"hookctl-{name}"), home)
    say(_WHERE[downloader])
    for line in lines:
        print_line(line)
    if downloader == "qbittorrent":
        say("This needs qBittorrent 4.5 or later. Before that, a torrent's name can add arguments.")
    if not container and downloader in ("aria2", "transmission"):
        say(f"Start it as this user, with HOOKCTL_HOME={shlex.quote(str(home))}.")


def _lines(downloader: Downloader, adapter: Callable[[Any], str], home: Path | None) -> list[str]:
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
    # yt-dlp would take a video that has been moved for one that it has yet to download.
    archive = Path(home or os.path.dirname(command[0]), "yt-dlp.archive")
    return [
        shlex.join(["--exec", f"{shlex.join(command).replace('%', '%%')} {arguments}"]),
        shlex.join(["--download-archive", str(archive)]),
    ]


def _program(name: str) -> str:
    places = [os.path.dirname(os.path.abspath(sys.argv[0])), sysconfig.get_path("scripts")]
    return shutil.which(name, path=os.pathsep.join(places)) or shutil.which(name) or name

"""`hookctl doctor`."""

from typing import Final

import click

from hookrun.cli.commands.status import describe_layers
from hookrun.cli.output import json_option, print_fields, print_json, print_warnings
from hookrun.cli.shell import reading
from hookrun.supervisor import Diagnosis

_METHODS: Final[dict[str, str]] = {
    "noreplace": "a rename that cannot overwrite",
    "link": "a hard link, which cannot overwrite",
    "placeholder": "a rename onto an empty placeholder",
}


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--from", "source", metavar="DIR", help="Check that downloads there can be linked.")
@json_option
def doctor(folder: str, source: str | None, as_json: bool) -> None:
    """Say what finalize can promise in the folder DIR, and check confinement and ffmpeg.

    It tries the volume in a hidden folder, which it removes. It exits with 1 if finalize would
    refuse the volume, or if no plugin can run. Without --from, it tries links from the folders of
    each ingest table in mode link, or else within DIR.
    """
    with reading() as host:
        found = host.doctor(folder, source=source)
    if as_json:
        print_json(found)
    else:
        _print(found)
    if found.problems:
        raise SystemExit(1)


def _print(found: Diagnosis) -> None:
    volume, layers, ffmpeg = found.volume, found.confinement, found.ffmpeg
    print_fields(
        {
            "folder": volume.path,
            "files are installed by": _METHODS[volume.file_method],
            "trees are installed by": _METHODS[volume.directory_method],
            "link mode": "hard links, within this mount"
            if volume.hard_links
            else "copies: there are no hard links",
            "durability": "full: files and directories sync"
            if volume.directory_sync
            else "REDUCED: directories do not sync, so a power cut can undo a move",
            "checks": "reuse a digest while the timestamps stand"
            if volume.reuses_digests
            else "reread the download each time",
            "longest name": f"{volume.name_bytes} bytes",
            "case": "a and A are two names" if volume.case_sensitive else "a and A are one name",
            "accents": "NFC and NFD are "
            + ("two names" if volume.normalization_sensitive else "one name"),
            "confinement": layers and describe_layers(layers),
            "ffmpeg": ffmpeg.problem or f"{ffmpeg.version}, at {ffmpeg.path}",
        }
    )
    print_warnings([*found.problems, *found.warnings])

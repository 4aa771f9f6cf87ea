"""`hookctl ingest <downloader>`."""

import click

from hookrun.cli.environment import choose_home
from hookrun.cli.ingest.executables import aria2_fields, hand_over, transmission_fields

_save_dir = click.option(
    "--save-dir", metavar="DIR", default="", help="In place of ingest.<downloader>.save_dir."
)
# A file's name may start with a dash.
_DASHES_ARE_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


@click.command(context_settings=_DASHES_ARE_TEXT)
@click.argument("gid")
@click.argument("files", metavar="NUM_FILES")
@click.argument("path")
@click.option("--error", "event", flag_value="error", help="The download failed.")
@click.option("--seeding", "event", flag_value="seeding", help="aria2 is still seeding it.")
@_save_dir
def aria2(gid: str, files: str, path: str, event: str | None, save_dir: str) -> None:
    """Take the three arguments of one of aria2's hooks."""
    _hand_over(aria2_fields(event or "complete", gid, files, path), save_dir=save_dir)


@click.command()
@_save_dir
def transmission(save_dir: str) -> None:
    """Take a finished torrent from TR_TORRENT_DIR, TR_TORRENT_NAME and TR_TORRENT_HASH."""
    _hand_over(transmission_fields(), save_dir=save_dir)


@click.command()
@click.option("--content-path", "path", metavar="%F", required=True, help="The file or folder.")
@click.option("--save-path", metavar="%D", default="", help="The folder that it is saved in.")
@click.option("--name", metavar="%N", default="", help="The torrent's name.")
@click.option("--category", metavar="%L", default="", help="Plugins can read it.")
@click.option("--hash", metavar="%I", default="", help="The info hash, or - for none.")
@click.option("--id", metavar="%K", default="", help="The torrent's id.")
@_save_dir
def qbittorrent(**fields: str) -> None:
    """Take a finished torrent from qBittorrent's placeholders."""
    _hand_over({"downloader": "qbittorrent"}, **fields)


@click.command("yt-dlp", context_settings=_DASHES_ARE_TEXT)
@click.argument("path")
@click.option("--id", default="", help="The video's id.")
@click.option("--url", default="", help="The page that it came from.")
@_save_dir
def yt_dlp(**fields: str) -> None:
    """Take a finished file from yt-dlp's --exec."""
    _hand_over({"downloader": "yt-dlp"}, **fields)


def _hand_over(fields: dict[str, str], **more: str) -> None:
    context = click.get_current_context()
    context.exit(hand_over(choose_home(context.find_root().obj), fields | more))

"""What a report means, by the conventions of the downloader that sent it. Blocks on the disk."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from hookrun.journal.finalize.folders import is_within
from hookrun.journal.store.reports import Event
from hookrun.protocol.codes import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.inbox import InboxReport, Reporter
from hookrun.protocol.names import bare_name
from hookrun.protocol.tasks import Facts, FinalizeMode
from hookrun.protocol.text import clipped, well_formed
from hookrun.supervisor.downloads.ingest import aria2, torrents
from hookrun.supervisor.downloads.ingest.places import Places, stamp
from hookrun.supervisor.settings.ingest import IngestSettings, IngestTables, watch_settings

_NAME_BYTES: Final = 1024


class _Fields(Struct, frozen=True, kw_only=True):
    """A field that this version does not know is passed over."""

    downloader: Reporter
    event: Event = "complete"
    id: str = ""
    path: str = ""
    files: Annotated[int, Meta(ge=0, le=2**31)] = 1
    # The folder that the downloader saved to, and the one that the operator gave to the adapter.
    save_path: str = ""
    save_dir: str = ""
    name: str = ""
    category: str = ""
    hash: str = ""
    url: str = ""
    cwd: str = ""
    # The downloader's.
    version: str = ""


class Download(Struct, frozen=True, kw_only=True):
    # Where it belongs, and then any place that it is still leaving. A failure may have no path.
    paths: list[str]
    seeding: bool = False
    facts: Facts = Facts()
    settle: float = 0
    patience: float = 0
    downloader: str = ""
    key: str | None = None
    event: Event = "complete"
    mode: FinalizeMode = "move"
    # Why the downloader failed, in words for `onError`.
    failure: str = ""

    @property
    def failed(self) -> bool:
        return self.event == "error"

    def stamps(self) -> list[str | None]:
        return [stamp(path) for path in self.paths]


def read_report(report: InboxReport, tables: IngestTables) -> Download:
    try:
        fields = msgspec.convert(report.fields, _Fields, strict=False)
    except ValueError as error:
        raise HookError(IngestCode.MALFORMED, f"This is not a report: {error}") from None
    watched = fields.downloader == "watch"
    settings = (
        watch_settings(tables) if watched else tables.get(fields.downloader, IngestSettings())
    )
    confined = report.shared_inbox is not None
    if confined and settings.inbox != report.shared_inbox:
        advice = f"{report.shared_inbox} is not ingest.{fields.downloader}.inbox."
        raise HookError(IngestCode.OUTSIDE, advice)
    places = Places(fields.downloader, settings, tables, fields.cwd, confined)
    named = fields.save_dir if fields.save_dir and not confined else settings.save_dir
    save_dir = places.save_dir(named) if named else None

    found = _CONVENTIONS[fields.downloader](fields, places, save_dir)
    for path in found.paths:
        if save_dir and is_within(save_dir, path):
            raise HookError(IngestCode.NO_OWN_FOLDER, f"{path} is the save folder, or holds it.")
    if save_dir and fields.event != "error" and not os.path.isdir(save_dir):
        # To create it would fill the disk that the missing one is mounted on.
        advice = f"The save folder {named} does not exist. Mount its disk, or create it."
        raise HookError(IngestCode.SAVE_DIR_MISSING, advice)
    if found.paths:
        save_dir = save_dir or found.facts.save_dir or os.path.dirname(found.paths[0])
    elif not save_dir:
        save_dir = settings.reach[0] if confined else places.local(".")
    key = fields.id or found.facts.info_hash or ""
    return replace(
        found,
        downloader=fields.downloader,
        key=key if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key) else None,
        event=fields.event,
        failure=found.failure or f"{fields.downloader} could not finish {fields.path}.",
        facts=replace(
            found.facts,
            save_dir=save_dir,
            category=well_formed(fields.category) or None,
            source_url=fields.url or found.facts.source_url,
        ),
        mode="link" if found.seeding and settings.mode == "move" else settings.mode,
        # A watched entry is reported only once it has settled.
        settle=found.settle if watched or settings.settle is None else settings.settle,
        patience=found.patience if settings.patience is None else settings.patience,
    )


def describe_report(report: InboxReport, tables: IngestTables) -> Facts:
    """What plugins may be told of a report that failed. It may be malformed, or hostile."""
    fields = report.fields
    downloader, path = fields.get("downloader", ""), fields.get("path", "")
    folders = next((table.reach for name, table in tables.items() if name == downloader), [])
    name = fields.get("name") or os.path.basename(path.rstrip("/"))
    return Facts(
        save_dir=next(iter(folders), "/"),
        type="bt" if downloader in ("transmission", "qbittorrent") else "http",
        filename=bare_name(clipped(name, _NAME_BYTES)).replace("\\", "_") or None,
        category=clipped(fields.get("category", ""), _NAME_BYTES) or None,
        source_url=fields.get("url"),
    )


def _aria2(fields: _Fields, places: Places, save_dir: str | None) -> Download:
    aria2.refuse_non_download(fields.files, fields.path, failed=fields.event == "error")
    if fields.event == "error":
        url, failure = aria2.describe_failure(fields.id, fields.path, places.settings)
        paths = [places.download(fields.path)] if fields.path else []
        return Download(paths=paths, facts=Facts(source_url=url), failure=failure)
    root = aria2.find_root(places.download(fields.path), fields.files, save_dir, places)
    # One executable may serve both of aria2's hooks, so anything like a torrent is left in place.
    torrent = fields.event == "seeding" or fields.files > 1 or os.path.isdir(root)
    return Download(
        paths=[root],
        seeding=torrent or aria2.is_in_use(root),
        facts=Facts(type="bt" if torrent else "http"),
    )


def _transmission(fields: _Fields, places: Places, _: str | None) -> Download:
    folder = _required(fields.save_path, "TR_TORRENT_DIR")
    name = _required(fields.name, "TR_TORRENT_NAME")
    path = torrents.transmission_path(folder, name, fields.version, places)
    return _torrent(fields, [path], places)


def _qbittorrent(fields: _Fields, places: Places, save_dir: str | None) -> Download:
    content = _required(fields.path, "content path (%F)")
    paths = torrents.qbittorrent_paths(content, fields.save_path, save_dir, places)
    return replace(_torrent(fields, paths, places), settle=2, patience=60)


def _plain(fields: _Fields, places: Places, _: str | None) -> Download:
    return Download(paths=[places.download(_required(fields.path, "path"))])


def _torrent(fields: _Fields, paths: list[str], places: Places) -> Download:
    known = re.fullmatch(r"[0-9A-Fa-f]{40}|[0-9A-Fa-f]{64}", fields.hash)
    top = torrents.top_level(paths[0], fields.save_path, places)
    facts = Facts(
        type="bt",
        info_hash=fields.hash.lower() if known else None,
        save_dir=top and os.path.dirname(top),
    )
    return Download(paths=paths, seeding=True, facts=facts)


def _required(value: str, name: str) -> str:
    if not value:
        raise HookError(IngestCode.MALFORMED, f"The downloader gave no {name}.")
    return value


_CONVENTIONS: Final[dict[Reporter, Callable[[_Fields, Places, str | None], Download]]] = {
    "aria2": _aria2,
    "transmission": _transmission,
    "qbittorrent": _qbittorrent,
    "yt-dlp": _plain,
    "watch": _plain,
}

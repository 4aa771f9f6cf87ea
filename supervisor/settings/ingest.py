"""The tables `ingest.<downloader>` and `ingest.watch`."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from hookrun.protocol.inbox import Reporter
from hookrun.protocol.tasks import FinalizeMode
from hookrun.supervisor.settings.table import AbsolutePath, Seconds, Table

_Wait = Annotated[float, Meta(ge=0, le=3600)]


class IngestSettings(Table, frozen=True, kw_only=True):
    # The folder within which plugins may place files. By default it is the one that the download is
    # in. It is never made.
    save_dir: str | None = None
    # The downloader's names for folders, and hookrun's for the same. The longest match wins.
    path_map: dict[str, str] = {}
    # A shared folder that the `sh` adapter writes its reports to.
    inbox: str | None = None
    # The seconds between two looks at it.
    poll: Seconds = 2
    # The [finalize mode](finalize.md). For a torrent, `move` means `link`.
    mode: FinalizeMode = "move"
    # The seconds that the path must stay unchanged: by default 2 for qBittorrent, and else 0.
    settle: _Wait | None = None
    # The seconds that it may stay absent: by default 60 for qBittorrent, and else 0.
    patience: _Wait | None = None
    # aria2's JSON-RPC, which is asked why a download failed, and never through a proxy.
    rpc_url: str | None = None
    # aria2's `--rpc-secret`.
    rpc_secret: str | None = None

    def __post_init__(self) -> None:
        paths = [("save_dir", self.save_dir), ("inbox", self.inbox)]
        paths += [("path_map", path) for pair in self.path_map.items() for path in pair]
        for key, path in paths:
            if path is not None and (not path.startswith("/") or "\0" in path):
                raise ValueError(f"`{key}` holds {path!r}, which is not an absolute path")
        if self.rpc_url is not None and not self.rpc_url.startswith(("http://", "https://")):
            raise ValueError("`rpc_url` must read like http://127.0.0.1:6800/jsonrpc")
        if self.inbox and not self.reach:
            raise ValueError("`inbox` needs `save_dir` or `path_map`, to confine its reports")

    @property
    def reach(self) -> list[str]:
        """All that a report from the shared inbox may reach."""
        return [folder for folder in (self.save_dir, *self.path_map.values()) if folder]


class WatchSettings(IngestSettings, frozen=True, kw_only=True):
    """Folders to import from. The table also takes `save_dir`, as a downloader's does."""

    # The folders whose new entries are imported.
    folders: list[AbsolutePath] = []
    # The seconds between two looks at them.
    poll: Seconds = 5
    # The finalize mode. It links by default, since what arrives may be seeding.
    mode: FinalizeMode = "link"
    # The seconds that an entry must stay unchanged.
    settle: _Wait = 30

    def __post_init__(self) -> None:
        for key in ("path_map", "inbox", "patience", "rpc_url", "rpc_secret"):
            if getattr(self, key):
                raise ValueError(f"`{key}` is for a downloader's table")
        super().__post_init__()

    @property
    def reach(self) -> list[str]:
        return self.folders


IngestTables = Mapping[Reporter, IngestSettings]


def watch_settings(tables: IngestTables) -> WatchSettings:
    return table if isinstance(table := tables.get("watch"), WatchSettings) else WatchSettings()

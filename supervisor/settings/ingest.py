"""The `ingest.<downloader>` tables."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from hookrun.protocol.inbox import Downloader
from hookrun.protocol.tasks import FinalizeMode
from hookrun.supervisor.settings.table import Seconds, Table

_Wait = Annotated[float, Meta(ge=0, le=3600)]


class IngestSettings(Table, frozen=True, kw_only=True):
    # The folder within which plugins may place files. Left out, it is the download's own.
    save_dir: str | None = None
    # The downloader's name for a folder, and ours.
    path_map: dict[str, str] = {}
    # A folder that the `sh` adapter writes to, and how often it is read.
    inbox: str | None = None
    poll: Seconds = 2
    mode: FinalizeMode = "move"
    # How long a path must stay unchanged, and may stay absent. The default is the downloader's.
    settle: _Wait | None = None
    patience: _Wait | None = None
    # aria2's JSON-RPC, which is asked about a download that failed.
    rpc_url: str | None = None
    rpc_secret: str | None = None

    def __post_init__(self) -> None:
        paths = [("save_dir", self.save_dir), ("inbox", self.inbox)]
        paths += [("path_map", path) for pair in self.path_map.items() for path in pair]
        for key, path in paths:
            if path is not None and (not path.startswith("/") or "\0" in path):
                raise ValueError(f"`{key}` holds {path!r}, which is not an absolute path")
        if self.rpc_url is not None and not self.rpc_url.startswith(("http://", "https://")):
            raise ValueError("`rpc_url` must read like http://127.0.0.1:6800/jsonrpc")
        if self.inbox and not self.folders:
            raise ValueError("`inbox` needs `save_dir` or `path_map`, to confine its reports")

    @property
    def folders(self) -> list[str]:
        """All that a report from the shared inbox may reach."""
        return [folder for folder in (self.save_dir, *self.path_map.values()) if folder]


IngestTables = Mapping[Downloader, IngestSettings]

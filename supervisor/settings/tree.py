"""All settings: the home's `hookrun.toml`, overridden key by key."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from hookrun.journal.finalize.disk import FinalizePolicy
from hookrun.journal.finalize.libraries import Library, LibraryName
from hookrun.journal.store.delivery_policy import DeliveryPolicy
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.hosts import HostPattern
from hookrun.protocol.inbox import Reporter
from hookrun.protocol.limits import MIB
from hookrun.protocol.mismatch import mismatch
from hookrun.protocol.plugins import LanguageTag
from hookrun.supervisor.settings.cluster import ClusterSettings, KubernetesSettings
from hookrun.supervisor.settings.files import FfmpegSettings, FileSettings
from hookrun.supervisor.settings.ingest import IngestSettings, WatchSettings
from hookrun.supervisor.settings.network import NetworkSettings, NotifySettings
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.settings.runtime import (
    LogSettings,
    PluginSettings,
    Timeouts,
    WorkerSettings,
)
from hookrun.supervisor.settings.table import Table

T = TypeVar("T")

_FILE_BYTES = MIB
# By table, the keys that hold paths.
_PATHS = {
    "network": ("ca_file",),
    "cluster": ("shared_volume",),
    "ffmpeg": ("libraries",),
    "packages": ("builtin_lock", "credentials_file"),
    "kubernetes": ("account",),
    "libraries": ("path",),
    "ingest": ("save_dir", "inbox", "path_map", "folders"),
}


class Settings(Table, frozen=True, kw_only=True):
    # The seconds that a supervisor waits for another owner to leave, and a command for an owner
    # that does not answer.
    lock_timeout: Annotated[float, Meta(ge=0, le=86_400)] = 10
    # The language of plugins' texts.
    locale: LanguageTag = "en-US"
    # The [deadlines](supervision.md#aborts) of plugins' code, in seconds.
    timeouts: Timeouts = Timeouts()
    # How many [workers](supervision.md) run, and for how long.
    workers: WorkerSettings = WorkerSettings()
    # The retries, quotas and retention of [deliveries](deliveries.md). Each tenant has every quota
    # to itself.
    delivery: DeliveryPolicy = msgspec.field(default_factory=DeliveryPolicy)
    # How a download is [put in its place](finalize.md).
    finalize: FinalizePolicy = msgspec.field(default_factory=FinalizePolicy)
    # What plugins' [requests](network.md#the-policy) may reach.
    network: NetworkSettings = msgspec.field(default_factory=NetworkSettings)
    # What one plugin may [store](files-and-media.md) and [unpack](releases.md).
    files: FileSettings = FileSettings()
    # What a plugin's [ffmpeg jobs](files-and-media.md#ffmpeg) may read.
    ffmpeg: FfmpegSettings = msgspec.field(default_factory=FfmpegSettings)
    # What is kept of [plugins' logs](logs.md).
    logs: LogSettings = msgspec.field(default_factory=LogSettings)
    # Where plugins' [notifications](plugins.md#notify) go.
    notify: NotifySettings = msgspec.field(default_factory=NotifySettings)
    # What may be [installed](packages.md), and from where.
    packages: PackageSettings = msgspec.field(default_factory=PackageSettings)
    # How the nodes of [a cluster](cluster.md) watch each other. Give every node the same.
    cluster: ClusterSettings = ClusterSettings()
    # How the reports of one [downloader](downloaders.md) are handled.
    ingest: dict[Reporter, IngestSettings] = {}
    # Where the [recovery job](kubernetes.md) publishes the active plugins.
    kubernetes: KubernetesSettings | None = None
    # A [library](libraries.md), which is a folder that plugins may put files into.
    libraries: dict[LibraryName, Library] = {}
    # What differs for one plugin of the default tenant. Its own settings are not here: `hookctl
    # plugins config` sets those.
    plugins: dict[str, PluginSettings] = {}

    def of_plugin(self, plugin_id: str) -> PluginSettings:
        return self.plugins.get(plugin_id) or PluginSettings(timeouts=self.timeouts)


Overrides = Mapping[str, Any]


def load_settings(file: Path, overrides: Overrides | None = None) -> Settings:
    tree = _read(file)
    settings = _checked(tree, str(file))
    if overrides is None:
        return settings
    return _checked(overlaid(tree, _plain(overrides)), "settings")


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            data = opened.read(_FILE_BYTES + 1)
        if len(data) > _FILE_BYTES:
            raise ValueError(f"larger than {_FILE_BYTES} bytes")
        return tomllib.loads(text := data.decode("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeDecodeError:
        problem = "not UTF-8; save it as UTF-8"
    except RecursionError:
        problem = "nested too deeply"
    except tomllib.TOMLDecodeError as error:
        problem = f"{error}{_character_at(str(error), text)}"
    except (OSError, ValueError) as error:
        raise HookError(HostCode.INVALID_SETTINGS, f"{file}: {error}") from error
    raise HookError(HostCode.INVALID_SETTINGS, f"{file}: {problem}")


def _character_at(complaint: str, text: str) -> str:
    """A no-break space or a curly quote looks right in an editor. The line may hold a password."""
    if place := re.search(r"line (\d+), column (\d+)\)$", complaint):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if found.strip("\r"):
            return f"; found {found!r}, {unicodedata.name(found, 'a control character').lower()}"
    return ""


def _plain(value: Any) -> Any:
    """As TOML would give it: in dicts and lists, and with paths as text."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def overlaid(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: overlaid(base.get(key), item) for key, item in over.items()}


def _expanded(value: Any, place: tuple[Any, ...] = ()) -> Any:
    """With the user's home in place of a `~` that starts a path."""
    is_path = place and any(key in place[1:] for key in _PATHS.get(place[0], ()))
    if isinstance(value, dict) and len(place) <= len(("ingest", "aria2", "path_map")):
        return {_expanded(k, place): _expanded(v, (*place, k)) for k, v in value.items()}
    if is_path and isinstance(value, list):
        return [os.path.expanduser(each) if isinstance(each, str) else each for each in value]
    return os.path.expanduser(value) if is_path and isinstance(value, str) else value


def _checked(tree: Any, origin: str) -> Settings:
    tree = _expanded(tree)
    ingest = tree.get("ingest") if isinstance(tree, dict) else None
    if isinstance(ingest, dict) and "watch" in ingest:
        # It has keys and defaults of its own.
        watch = _converted(ingest["watch"], WatchSettings, origin, "ingest.watch")
        others = {name: table for name, table in ingest.items() if name != "watch"}
        settings = _checked(tree | {"ingest": others}, origin)
        return replace(settings, ingest=settings.ingest | {"watch": watch})
    plugins = tree.get("plugins") if isinstance(tree, dict) else None
    if not isinstance(plugins, dict):
        return _converted(tree, Settings, origin)
    settings = _converted(tree | {"plugins": {}}, Settings, origin)
    inherited = {"timeouts": tree.get("timeouts", {})}
    for plugin_id, table in plugins.items():
        where = f'{origin}, in plugins."{plugin_id}"'
        if str(plugin_id).count(".") != 1:
            advice = 'the id must read publisher.name, in quotes: [plugins."acme.sorter"]'
            raise HookError(HostCode.INVALID_SETTINGS, f"{where}: {advice}")
        own = settings.plugins[plugin_id] = _converted(
            overlaid(inherited, table), PluginSettings, origin, f'plugins."{plugin_id}"'
        )
        for pattern in own.hosts or ():
            if HostPattern.parse(pattern) is None:
                advice = f"`hosts` holds {pattern!r}; a pattern reads like https://example.org/*"
                raise HookError(HostCode.INVALID_SETTINGS, f"{where}: {advice}")
    return settings


def _converted(tree: Any, table: type[T], origin: str, place: str = "") -> T:
    try:
        return msgspec.convert(tree, table)
    except msgspec.ValidationError:
        problem = mismatch(tree, table, place)
        raise HookError(HostCode.INVALID_SETTINGS, f"{origin}: {problem}") from None

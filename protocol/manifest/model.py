"""A plugin's manifest, once its structure is known to be right."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, Literal, get_args

from hookrun.protocol.records import Record

MANIFEST_FILE: Final = "motrix-plugin.json"
SHORT_MANIFEST_FILE: Final = "hookrun.json"
ManifestFile = Literal["motrix-plugin.json", "hookrun.json"]
# A package that holds both is the first kind.
MANIFEST_FILES: Final[tuple[ManifestFile, ...]] = get_args(ManifestFile)

Role = Literal["pre-resolve", "resolve", "enrich", "post-process", "audit"]
# In the order that a chain runs them.
ROLES: Final[tuple[Role, ...]] = get_args(Role)
ALWAYS_GRANTED: Final = frozenset(
    {"log", "i18n", "config", "lifecycle", "commands", "app", "crypto"}
)
ALL_LIBRARIES: Final = "libraries"
# Followed by a library's name.
ONE_LIBRARY: Final = "library."
# What each lets a plugin do. A manifest may name others, which unlock nothing.
PERMISSIONS: Final = {
    "http": "send requests to the hosts below",
    "http.cookies": "keep cookies",
    "storage": "keep data of its own",
    "fs.storage": "keep files of its own",
    "fs.task.read": "read your downloads",
    "fs.task.write": "read and rename your downloads",
    ALL_LIBRARIES: "list your libraries, and put downloads into them",
    "metadata": "attach data to tasks",
    "notify": "send notifications",
    "ffmpeg": "run ffmpeg",
    "releases.parse": "have release names read",
    "archives.unpack": "unpack the archives in your downloads",
}
GRANTABLE: Final = frozenset(PERMISSIONS)
# No named tenant's plugin has these.
DEFAULT_ONLY: Final = frozenset(
    {
        *("fs.task.read", "fs.task.write", ALL_LIBRARIES, "metadata", "notify", "ffmpeg"),
        *("releases.parse", "archives.unpack"),
    }
)
RESERVED_PUBLISHERS: Final = frozenset(
    {"motrix", "verified", "official", "system", "hookrun", "app"}
)
DEFAULT_HEAP_MB: Final = 32

Schema = dict[str, Any]
_OTHERS: Final = "additionalProperties"


class Engines(Record, frozen=True, kw_only=True):
    motrix: str
    ffmpeg: str | None = None


class Command(Record, frozen=True, kw_only=True):
    id: str
    title: str
    public: bool = False
    args_schema: Schema | None = None
    result_schema: Schema | None = None


class Manifest(Record, frozen=True, kw_only=True):
    """Texts still hold their `%key%` placeholders; see `locales.localized`."""

    id: str
    name: str
    version: str
    description: str
    categories: tuple[str, ...]
    engines: Engines
    # Normalised, and relative to the plugin's folder. So is `l10n`.
    main: str
    activation_events: tuple[str, ...]
    requested_heap_mb: int = DEFAULT_HEAP_MB
    permissions: tuple[str, ...] = ()
    optional_permissions: tuple[str, ...] = ()
    host_permissions: tuple[str, ...] = ()
    invokes_commands: tuple[str, ...] = ()
    hooks: dict[str, Role] = {}
    commands: dict[str, Command] = {}
    config_schema: Schema | None = None
    config_title: str | None = None
    config_description: str | None = None
    l10n: str | None = None
    author: str | None = None
    homepage: str | None = None
    repository: str | None = None
    license: str | None = None
    icon: str | None = None
    keywords: tuple[str, ...] = ()
    # The one that it was read from.
    file: str = MANIFEST_FILE
    # The application's hooks and events that it handles, each with its priority. Its trial load
    # finds them.
    subscriptions: dict[str, int] = {}

    @property
    def is_motrix(self) -> bool:
        return self.file == MANIFEST_FILE

    @property
    def settings(self) -> dict[str, Schema]:
        """Each setting's schema, by key."""
        properties: dict[str, Schema] = (self.config_schema or {}).get("properties", {})
        return properties

    @property
    def defaults(self) -> dict[str, Any]:
        return {key: node["default"] for key, node in self.settings.items() if "default" in node}

    def missing_settings(self, stored: Mapping[str, Any]) -> list[str]:
        """Those that its schema requires, and that have neither a value nor a default."""
        required = (self.config_schema or {}).get("required", ())
        return [key for key in required if key not in stored and key not in self.defaults]

    @property
    def secret_keys(self) -> set[str]:
        """The settings that are secret, or have a part that is."""
        return {key for key, node in self.settings.items() if _holds_secret(node)}


def _holds_secret(node: object) -> bool:
    if not isinstance(node, dict):
        return False
    parts = *node.get("properties", {}).values(), node.get("items"), node.get(_OTHERS)
    return bool(node.get("secret")) or any(map(_holds_secret, parts))


def secret_parts(node: object, value: Any) -> Iterator[Any]:
    """What the schema `node` marks as secret in `value`."""
    if not isinstance(node, dict):
        return
    if node.get("secret"):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from secret_parts(node.get("properties", {}).get(key, node.get(_OTHERS)), item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secret_parts(node.get("items"), item)


class Problem(Record, frozen=True, kw_only=True):
    """One thing wrong with a manifest. An error refuses the plugin; a warning does not."""

    code: str
    # Such as `contributes.commands[0].id`; empty for the file as a whole.
    field: str
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"`{self.field}` {self.message}" if self.field else self.message


def bare_manifest(plugin_id: str, main: str, heap_mb: int = DEFAULT_HEAP_MB) -> Manifest:
    """For a worker of the host's own, which is no package's."""
    return Manifest(
        id=plugin_id,
        name=plugin_id,
        version="0.0.0",
        description="",
        categories=(),
        engines=Engines(motrix="*"),
        main=main,
        activation_events=(),
        requested_heap_mb=heap_mb,
    )

"""Writes a new plugin's folder from the templates."""

import re
import unicodedata
from pathlib import Path
from typing import Final, Literal

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import MANIFEST_FILE
from hookrun.protocol.manifest.parse import parse_manifest
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.supervisor.settings.packages import PackageSettings

Language = Literal["javascript", "typescript"]

_TEMPLATES: Final = Path(__file__).with_name("templates")
_NAME_CHARACTERS: Final = 100


def init_plugin(
    folder: Path, plugin_id: str | None = None, language: Language = "javascript"
) -> tuple[str, list[str]]:
    """Returns its id and the names of its files. Nothing is written if any of them exists."""
    plugin_id = _default_id(folder) if plugin_id is None else plugin_id
    if not re.fullmatch(PLUGIN_ID, plugin_id):
        advice = "An id reads publisher.name, in lower-case letters, digits and hyphens."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    files = _rendered(plugin_id, language)
    version = PackageSettings().motrix_version
    parse_manifest(files[MANIFEST_FILE].encode(), host_version=version, builtin=False)
    try:
        if taken := [name for name in files if (folder / name).exists()]:
            advice = f"{folder} already has {', '.join(taken)}. Name a new folder."
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / name, "x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        advice = f"Cannot write {error.filename or folder}: {error.strerror}."
        raise HookError(HostCode.INVALID_ARGUMENT, advice) from error
    return plugin_id, list(files)


def _default_id(folder: Path) -> str:
    name = folder.resolve().name
    if re.fullmatch(PLUGIN_ID, name):
        return name
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return f"local.{'-'.join(re.findall('[a-z0-9]+', plain))[:_NAME_CHARACTERS] or 'plugin'}"


def _rendered(plugin_id: str, language: Language) -> dict[str, str]:
    title = plugin_id.partition(".")[2].replace("-", " ").capitalize()
    files = {}
    for root in (_TEMPLATES / "common", _TEMPLATES / language):
        for path in sorted(filter(Path.is_file, root.rglob("*"))):
            # Stored under names that neither git nor Python's tools act on.
            name = str(path.relative_to(root)).removesuffix(".template").replace("dot-", ".")
            text = path.read_text("utf-8")
            files[name] = text.replace("__ID__", plugin_id).replace("__NAME__", title)
    return files

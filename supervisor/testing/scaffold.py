"""Writes a new plugin's folder from the templates."""

import json
import os
import re
import unicodedata
from pathlib import Path
from pprint import pformat
from typing import Any, Final, Literal

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import MANIFEST_FILE, SHORT_MANIFEST_FILE
from hookrun.protocol.manifest.parse import load_manifest, parse_manifest
from hookrun.protocol.manifest.structure import PLUGIN_ID
from hookrun.supervisor.app.declarations import App, Event, Hook
from hookrun.supervisor.plugins.folder import read_manifest
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.testing.loading import load_app
from hookrun.supervisor.testing.samples import fits, sample_of

Language = Literal["javascript", "typescript"]

_TEMPLATES: Final = Path(__file__).with_name("templates")
GLOBALS: Final = Path(__file__).with_name("globals.d.ts")
_PLAN: Final = Path(__file__).with_name("plan.d.ts")
_NAME_CHARACTERS: Final = 100


def init_plugin(
    folder: Path,
    plugin_id: str | None = None,
    language: Language = "javascript",
    *,
    app: str | None = None,
) -> tuple[str, list[str]]:
    """Returns its id and the names of its files. Nothing is written if any of them exists.

    With `app`, a name such as `shop:app`, it is a plugin for that application.
    """
    plugin_id = _default_id(folder) if plugin_id is None else plugin_id
    if not re.fullmatch(PLUGIN_ID, plugin_id):
        advice = "An id reads publisher.name, in lower-case letters, digits and hyphens."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    title = plugin_id.partition(".")[2].replace("-", " ").capitalize()
    values = {"ID": plugin_id, "NAME": title}
    if app is None:
        files, manifest_file = _rendered(_TEMPLATES, language, values), MANIFEST_FILE
        if language == "typescript":
            files[_PLAN.name] = _PLAN.read_text("utf-8")
    else:
        values |= _application_values(app, folder, language)
        files, manifest_file = _rendered(_TEMPLATES / "app", language, values), SHORT_MANIFEST_FILE
    data, version = files[manifest_file].encode(), PackageSettings().motrix_version
    manifest = parse_manifest(data, manifest_file, host_version=version, builtin=False)
    if app is not None:
        files["hookrun.d.ts"] = load_app(app).types(manifest.config_schema)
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


def plugin_types(app: App, folder: Path | None = None, *, with_globals: bool = False) -> str:
    """`app.types()`, with the settings of the plugin in `folder`, and perhaps the globals."""
    types = app.types(load_manifest(*read_manifest(folder)).config_schema if folder else None)
    return f"{types}\n{GLOBALS.read_text('utf-8')}" if with_globals else types


def first_entry(app: App) -> Hook[Any, Any] | Event[Any]:
    """What a new plugin handles: the first hook or event for which a sample can be made."""
    entries: list[Hook[Any, Any] | Event[Any]] = [*app.hooks.values(), *app.events.values()]
    if not entries:
        advice = f"{app!r} declares no hook and no event, so a plugin would have nothing to handle."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    return next((each for each in entries if fits(each.input, sample_of(each.input))), entries[0])


def _application_values(app: str, folder: Path, language: Language) -> dict[str, str]:
    entry = first_entry(load_app(app))
    if isinstance(entry, Event):
        hint = "Throw, and the event is delivered again later."
    elif entry.returns is None:
        hint = "To say no, import `reject` and call it with a reason."
    elif entry.rules.mode == "chain":
        hint = "Return a changed copy of `input`, or nothing to leave it as it is."
    else:
        hint = "Return an answer, or nothing to pass."
    return {
        "APP": json.dumps(app, ensure_ascii=False),
        "APP_FOLDER": repr(os.path.relpath(Path.cwd(), folder.resolve())),
        "MAIN": "plugin.js" if language == "javascript" else "dist/plugin.js",
        "ENTRY": entry.name,
        "METHOD": "emit" if isinstance(entry, Event) else "run",
        "SAMPLE": pformat(sample_of(entry.input), sort_dicts=False),
        "HINT": hint,
    }


def _default_id(folder: Path) -> str:
    name = folder.resolve().name
    if re.fullmatch(PLUGIN_ID, name):
        return name
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return f"local.{'-'.join(re.findall('[a-z0-9]+', plain))[:_NAME_CHARACTERS] or 'plugin'}"


def _rendered(templates: Path, language: Language, values: dict[str, str]) -> dict[str, str]:
    files = {}
    for root in (templates / "common", templates / language):
        for path in sorted(filter(Path.is_file, root.rglob("*"))):
            # Stored under names that neither git nor Python's tools act on.
            name = str(path.relative_to(root)).removesuffix(".template").replace("dot-", ".")
            text = path.read_text("utf-8")
            files[name] = re.sub(r"__([A-Z][A-Z_]*)__", lambda found: values[found[1]], text)
    if "tsconfig.json" in files:
        files[GLOBALS.name] = GLOBALS.read_text("utf-8")
    return files

"""Everything that is wrong with a package, found in one pass."""

import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Final

from msgspec.structs import replace

from hookrun.protocol.codes import (
    ConfigCode,
    Fault,
    HookCode,
    InstallCode,
    ManifestCode,
    RuntimeCode,
)
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.manifest.document import member, read_document
from hookrun.protocol.manifest.locales import coverage_problems, flatten
from hookrun.protocol.manifest.model import MANIFEST_FILE, SHORT_MANIFEST_FILE, Manifest, Problem
from hookrun.protocol.manifest.parse import load_manifest, manifest_problems
from hookrun.protocol.manifest.schemas import nodes
from hookrun.protocol.messages import Loaded
from hookrun.protocol.runs import Offer
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.plugins.admission import check_bundle, unoffered
from hookrun.supervisor.plugins.archive import (
    BUNDLE,
    Files,
    manifest_among,
    read_archive,
    write_archive,
)
from hookrun.supervisor.plugins.builtins import load_builtins
from hookrun.supervisor.plugins.catalog import locale_file
from hookrun.supervisor.plugins.folder import read_folder, read_manifest
from hookrun.supervisor.plugins.globals import ABSENT, NOT_ON_MOTRIX, needed
from hookrun.supervisor.plugins.sources import read_local
from hookrun.supervisor.settings.packages import PackageSettings
from hookrun.supervisor.tools.threads import in_thread

_SETTINGS: Final = "contributes.configuration.schema"
# What a stand-in takes from a malformed manifest. Each may depend on those before it.
_CARRIED: Final = {
    MANIFEST_FILE: ("main", "id", "l10n", "name", "description", "hostPermissions", "contributes"),
    SHORT_MANIFEST_FILE: ("main", "id", "permissions", "hosts", "config"),
}
_LEAST_MANIFEST: Final = {
    "manifestVersion": 1,
    "id": "unknown.plugin",
    "name": "Plugin",
    "description": "",
    "version": "0.0.0",
    "categories": ["integration"],
    "engines": {"motrix": "*"},
    "permissions": [],
    "activationEvents": ["*"],
    "contributes": {},
}
_LEAST: Final[dict[str, dict[str, Any]]] = {
    MANIFEST_FILE: _LEAST_MANIFEST,
    SHORT_MANIFEST_FILE: {"id": "unknown.plugin"},
}


@dataclass
class Findings:
    problems: list[Problem] = field(default_factory=list)
    manifest: Manifest | None = None
    # The manifest is malformed, and this one has only some of its sound fields.
    stand_in: bool = False
    # Set if the bundle is there to load.
    files: Files | None = None

    def note_load_failure(self, error: HookError) -> None:
        # Under a stand-in, a sound bundle may fail in any other way.
        if error.code in (RuntimeCode.PARSE_ERROR, HookCode.NOT_REGISTERED) or not self.stand_in:
            self.problems.append(_problem_of(error, "main"))


async def check(
    path: Path,
    settings: PackageSettings,
    schemas: Schemas,
    try_out: Callable[[Manifest, Files, Iterable[str]], Awaitable[Loaded]],
    offer: Offer,
    *,
    builtin: bool,
) -> list[Problem]:
    """Errors first. `try_out` loads the bundle in a worker, with those permissions."""
    found = await in_thread(_examine, path, settings, builtin=builtin)
    problems, manifest, loaded = found.problems, found.manifest, None
    if manifest:
        problems += [problem async for problem in _schema_problems(manifest, schemas)]
        if found.files:
            # Whether this machine has ffmpeg is no problem of the package's.
            lenient = replace(manifest, permissions=())
            try:
                loaded = await try_out(lenient, found.files, manifest.permissions)
            except HookError as error:
                found.note_load_failure(error)
        problems += _offer_problems(manifest, loaded, offer)
    return sorted(problems, key=lambda problem: problem.severity)


def _problem_of(error: HookError, at: str = "") -> Problem:
    """Raises what is the host's passing trouble, and so no problem of the package's."""
    if exhaustion(error) or (error.fault is Fault.HOST and error.retryable):
        raise error
    at = error.details.get("field", at)
    # A problem's message continues a sentence that its field begins.
    message = f"has a problem: {error.message}" if at else error.message
    return Problem(code=error.code, field=at, message=message)


def _examine(path: Path, settings: PackageSettings, *, builtin: bool) -> Findings:
    """What can be told without a worker. Blocks."""
    found, version = Findings(), settings.motrix_version
    try:
        files = None if os.path.isdir(path) else read_archive(read_local(path, version).archive)
        data, file = (files[name := manifest_among(files)], name) if files else read_manifest(path)
        try:
            found.manifest = load_manifest(data, file)
        except HookError:
            found.manifest, found.stand_in = _stand_in(data, file), True
        if files and found.manifest:
            builtin = builtin or found.manifest.id in load_builtins(settings.builtin_lock)
        found.problems += manifest_problems(data, file, host_version=version, builtin=builtin)
        if manifest := found.manifest:
            published, files = bool(files), files or read_folder(path, data, manifest)
            found.problems += _locale_problems(manifest, files, published=published)
            check_bundle(manifest, files, published=published)
            found.files = files
            found.problems += _portability_problems(manifest, files)
            if not published:
                read_archive(write_archive(files))
    except HookError as error:
        found.problems.append(_problem_of(error))
    return found


async def _schema_problems(manifest: Manifest, schemas: Schemas) -> AsyncIterator[Problem]:
    """Patterns are JavaScript's, so only a worker can say whether they compile."""
    roots = [(manifest.config_schema, settings := _SETTINGS if manifest.is_motrix else "config")]
    for index, command in enumerate(manifest.commands.values()):
        at = f"contributes.commands[{index}]"
        roots += [
            (command.args_schema, f"{at}.argsSchema"),
            (command.result_schema, f"{at}.resultSchema"),
        ]
    for root, at in roots:
        for node, node_path, _ in nodes(root or {}, at):
            try:
                if "pattern" in node:
                    await schemas.problems({"pattern": node["pattern"]}, "")
            except HookError as error:
                yield _problem_of(error, f"{node_path}.pattern")
    for key, node in manifest.settings.items():
        if "default" in node and not node.get("secret"):
            with suppress(HookError):
                for fault in await schemas.problems(node, node["default"]):
                    at = member(f"{settings}.properties", key) + ".default"
                    yield _warning(ConfigCode.INVALID, at, f"does not fit its own schema: {fault}")


def _offer_problems(manifest: Manifest, loaded: Loaded | None, offer: Offer) -> Iterator[Problem]:
    if loaded and not (manifest.is_motrix or loaded.subscriptions or loaded.commands):
        yield _warning(ManifestCode.NO_EFFECT, "main", "handles nothing: it never calls on()")
    # With no application at hand, there is no telling what it has.
    if not offer.is_empty:
        for error in unoffered(manifest, loaded.subscriptions if loaded else (), offer):
            at = error.details.get("field", "main")
            # Both messages begin with their subject, and so does a problem.
            yield Problem(code=error.code, field=at, message=error.message.partition(" ")[2])


def _stand_in(data: bytes, file: str) -> Manifest | None:
    """Lets the bundle, locales and schemas be checked in the same pass as a malformed manifest."""
    try:
        document = read_document(data)
    except ValueError:
        return None
    sound, manifest = _LEAST[file], None
    for key in filter(document.__contains__, _CARRIED[file]):
        fields = sound | {key: document[key]}
        with suppress(ValueError, HookError):
            manifest, sound = load_manifest(json.dumps(fields).encode(), file), fields
    return manifest


def _locale_problems(manifest: Manifest, files: Files, *, published: bool) -> Iterator[Problem]:
    fallback = locale_file(manifest)
    for problem in coverage_problems(manifest, files.get(fallback or "")):
        # These stop `pack`, but not an install.
        yield replace(problem, severity="warning") if published else problem
    folder = PurePosixPath(fallback).parent if fallback else None
    for name, data in files.items():
        if PurePosixPath(name).parent == folder and name.endswith(".json") and name != fallback:
            try:
                flatten(read_document(data))
            except ValueError as error:
                yield _warning(ManifestCode.NO_EFFECT, "l10n", f"holds {name}, which {error}")


def _portability_problems(manifest: Manifest, files: Files) -> Iterator[Problem]:
    if manifest.is_motrix and BUNDLE not in files:
        advice = f"must be {BUNDLE} before the folder can be packed"
        yield _warning(InstallCode.BUNDLE_MISSING, "main", advice)
    uses = needed(files[manifest.main].decode(errors="replace"))
    if names := sorted(uses & ABSENT):
        advice = f"appears to use {', '.join(names)}, which no plugin has; see docs/web-apis.md"
        yield _warning(InstallCode.GLOBAL_ABSENT, "main", advice)
    if manifest.is_motrix and (names := sorted(uses & NOT_ON_MOTRIX)):
        advice = f"appears to use {', '.join(names)}, which hookrun supplies and Motrix does not"
        yield _warning(InstallCode.NOT_PORTABLE, "main", advice)


def _warning(code: str, at: str, message: str) -> Problem:
    return Problem(code=str(code), field=at, message=message, severity="warning")

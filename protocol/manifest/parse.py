"""From the bytes of either manifest file to a `Manifest`, or to everything wrong with them."""

import re
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, Final

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.advice import short_warnings_for, warnings_for
from hookrun.protocol.manifest.document import DOCUMENT_BYTES, read_document
from hookrun.protocol.manifest.draft import ManifestDraft
from hookrun.protocol.manifest.model import MANIFEST_FILE, SHORT_MANIFEST_FILE, Manifest, Problem
from hookrun.protocol.manifest.rules import (
    engine_problems,
    path_problems,
    policy_problems,
    reserved_publisher,
)
from hookrun.protocol.manifest.shapes import invalid
from hookrun.protocol.manifest.short import SHORT_MANIFEST, build_short_manifest
from hookrun.protocol.manifest.structure import MANIFEST, PLUGIN_ID, build_manifest

MOST_PROBLEMS: Final = 100

_SHAPES: Final = {MANIFEST_FILE: MANIFEST, SHORT_MANIFEST_FILE: SHORT_MANIFEST}
_BUILDERS: Final = {MANIFEST_FILE: build_manifest, SHORT_MANIFEST_FILE: build_short_manifest}


def parse_manifest(
    data: bytes, file: str = MANIFEST_FILE, *, host_version: str, builtin: bool
) -> Manifest:
    """Admit a manifest. The HookError names the first error; `details["problems"]` has them all."""
    document, problems = _examine(data, file, host_version, builtin)
    _refuse_errors(document, file, problems)
    return _BUILDERS[file](document)


def manifest_problems(
    data: bytes, file: str = MANIFEST_FILE, *, host_version: str, builtin: bool
) -> list[Problem]:
    """The errors in the order they are checked, then the warnings; `MOST_PROBLEMS` at most."""
    return _examine(data, file, host_version, builtin)[1]


def load_manifest(data: bytes, file: str = MANIFEST_FILE) -> Manifest:
    """Read a manifest that was admitted before, whatever the host's version is by now."""
    document, problems = _read(data, file)
    problems = problems or _first(_SHAPES[file](document, ""))
    _refuse_errors(document, file, problems or [*path_problems(ManifestDraft(document, ()))])
    return _BUILDERS[file](document)


def _read(data: bytes, file: str) -> tuple[dict[str, Any], list[Problem]]:
    try:
        return read_document(data), []
    except ValueError as error:
        code = ManifestCode.TOO_LARGE if len(data) > DOCUMENT_BYTES else ManifestCode.INVALID
        return {}, [invalid("", f"{file} {error}", code)]


def _examine(
    data: bytes, file: str, host_version: str, builtin: bool
) -> tuple[dict[str, Any], list[Problem]]:
    document, unreadable = _read(data, file)
    if unreadable:
        return document, unreadable
    if file == SHORT_MANIFEST_FILE:
        malformed = _first(SHORT_MANIFEST(document, ""))
        if len(malformed) == MOST_PROBLEMS:
            return document, malformed
        draft = ManifestDraft(document, malformed)
        rules = reserved_publisher(draft), path_problems(draft), short_warnings_for(draft)
        return document, _first(chain(malformed, *rules))
    # The range comes first: a plugin made for a later host may well have fields we do not know.
    engine = list(engine_problems(ManifestDraft(document, ()), host_version))
    malformed = _first(MANIFEST(document, ""))
    judged = {problem.field for problem in engine}
    problems = engine + [problem for problem in malformed if problem.field not in judged]
    # A structure check that was cut short cannot vouch for the fields it never reached.
    if len(malformed) < MOST_PROBLEMS:
        draft = ManifestDraft(document, malformed)
        problems += _first(policy_problems(draft, builtin=builtin)) + _first(warnings_for(draft))
    return document, _first(problems)


def _first(problems: Iterable[Problem]) -> list[Problem]:
    return list(islice(problems, MOST_PROBLEMS))


def _refuse_errors(document: dict[str, Any], file: str, problems: list[Problem]) -> None:
    errors = [problem for problem in problems if problem.severity == "error"]
    if not errors:
        return
    first, plugin_id = errors[0], document.get("id")
    named = isinstance(plugin_id, str) and re.fullmatch(PLUGIN_ID, plugin_id)
    message = f"{file}: {first}" if first.field else first.message
    if len(errors) > 1:
        message += f" (and {len(errors) - 1} more; `hookctl check` lists them)"
    raise HookError(
        first.code,
        message,
        plugin_id=plugin_id if named else None,
        details={"field": first.field, "problems": [problem.to_dict() for problem in problems]},
    )

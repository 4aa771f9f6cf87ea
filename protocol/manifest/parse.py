"""From the bytes of `motrix-plugin.json` to a `Manifest`, or to everything wrong with them."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, Final

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.advice import warnings_for
from hookrun.protocol.manifest.document import DOCUMENT_BYTES, read_document
from hookrun.protocol.manifest.draft import ManifestDraft
from hookrun.protocol.manifest.model import MANIFEST_FILE, Manifest, Problem
from hookrun.protocol.manifest.rules import engine_problems, path_problems, policy_problems
from hookrun.protocol.manifest.shapes import invalid
from hookrun.protocol.manifest.structure import MANIFEST, PLUGIN_ID, build_manifest

MOST_PROBLEMS: Final = 100


def parse_manifest(data: bytes, *, host_version: str, builtin: bool) -> Manifest:
    """Admit a manifest. The HookError names the first error; `details["problems"]` has them all."""
    document, problems = _examine(data, host_version, builtin)
    _refuse_errors(document, problems)
    return build_manifest(document)


def manifest_problems(data: bytes, *, host_version: str, builtin: bool) -> list[Problem]:
    """The errors in the order they are checked, then the warnings; `MOST_PROBLEMS` at most."""
    return _examine(data, host_version, builtin)[1]


def load_manifest(data: bytes) -> Manifest:
    """Read a manifest that was admitted before, whatever the host's version is by now."""
    document, problems = _read(data)
    problems = (
        problems or _first(MANIFEST(document, "")) or [*path_problems(ManifestDraft(document, ()))]
    )
    _refuse_errors(document, problems)
    return build_manifest(document)


def _read(data: bytes) -> tuple[dict[str, Any], list[Problem]]:
    try:
        return read_document(data), []
    except ValueError as error:
        code = ManifestCode.TOO_LARGE if len(data) > DOCUMENT_BYTES else ManifestCode.INVALID
        return {}, [invalid("", f"{MANIFEST_FILE} {error}", code)]


def _examine(data: bytes, host_version: str, builtin: bool) -> tuple[dict[str, Any], list[Problem]]:
    document, unreadable = _read(data)
    if unreadable:
        return document, unreadable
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


def _refuse_errors(document: dict[str, Any], problems: list[Problem]) -> None:
    errors = [problem for problem in problems if problem.severity == "error"]
    if not errors:
        return
    first, plugin_id = errors[0], document.get("id")
    named = isinstance(plugin_id, str) and re.fullmatch(PLUGIN_ID, plugin_id)
    message = f"{MANIFEST_FILE}: {first}" if first.field else first.message
    if len(errors) > 1:
        message += f" (and {len(errors) - 1} more; `hookctl check` lists them)"
    raise HookError(
        first.code,
        message,
        plugin_id=plugin_id if named else None,
        details={"field": first.field, "problems": [problem.to_dict() for problem in problems]},
    )

"""Rules that refuse a manifest although each of its fields is well formed."""

import posixpath
from collections.abc import Iterator
from typing import Final

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.manifest.document import member, misspelling_of, quoted
from hookrun.protocol.manifest.draft import ManifestDraft
from hookrun.protocol.manifest.engines import parse_version, satisfies
from hookrun.protocol.manifest.locales import PLACEHOLDER
from hookrun.protocol.manifest.model import RESERVED_PUBLISHERS, Problem
from hookrun.protocol.manifest.schemas import public_schema_problems
from hookrun.protocol.manifest.shapes import invalid
from hookrun.protocol.manifest.structure import CONTRIBUTIONS

_ROLE_CATEGORIES: Final = {"resolve": "site-resolver", "post-process": "post-action"}


def engine_problems(draft: ManifestDraft, host_version: str) -> Iterator[Problem]:
    field = "engines.motrix"
    wanted, version = draft.get(field), parse_version(host_version)
    if version is None:
        yield invalid(
            field,
            f"cannot be checked: set the host's version, {quoted(host_version)}, to an x.y.z",
            ManifestCode.HOST_VERSION_UNPARSEABLE,
        )
    elif not isinstance(wanted, str):
        return
    elif (verdict := satisfies(version, wanted)) is None:
        yield invalid(
            field,
            "must be `*`, or clauses with full versions such as >=2.0.0 <3.0.0",
            ManifestCode.ENGINES_UNPARSEABLE,
        )
    elif not verdict:
        yield invalid(
            field,
            f"asks for {quoted(wanted)}, but this host stands in for Motrix {host_version}",
            ManifestCode.ENGINE_TOO_OLD,
        )


def policy_problems(draft: ManifestDraft, *, builtin: bool) -> Iterator[Problem]:
    """In the order that decides which code a manifest with several errors is refused under."""
    if not builtin:
        yield from reserved_publisher(draft)
    yield from _command_namespace(draft)
    yield from _contribution_typos(draft)
    yield from _hooks_need_hosts(draft)
    yield from _roles(draft, builtin)
    if not builtin:
        yield from _unsupported_permissions(draft)
    yield from path_problems(draft)
    yield from _mixed_placeholders(draft)
    yield from _public_schemas(draft)


def reserved_publisher(draft: ManifestDraft) -> Iterator[Problem]:
    publisher = (draft.get("id") or "").partition(".")[0]
    if publisher in RESERVED_PUBLISHERS:
        yield invalid(
            "id",
            f"uses the publisher `{publisher}`, which is kept for builtins; choose your own",
            ManifestCode.RESERVED_PUBLISHER,
        )


def _command_namespace(draft: ManifestDraft) -> Iterator[Problem]:
    plugin_id = draft.get("id")
    for command, field in draft.entries("contributes.commands"):
        if plugin_id and not command["id"].startswith(f"{plugin_id}."):
            yield invalid(
                f"{field}.id",
                f"must start with `{plugin_id}.`",
                ManifestCode.COMMAND_OUT_OF_NAMESPACE,
            )


def _contribution_typos(draft: ManifestDraft) -> Iterator[Problem]:
    for key in draft.keys("contributes"):
        if key not in CONTRIBUTIONS and (meant := misspelling_of(key, CONTRIBUTIONS)):
            yield invalid(
                member("contributes", key),
                f"is not a known field; did you mean `{meant}`?",
                ManifestCode.CONTRIBUTES_KEY_TYPO,
            )


def _hooks_need_hosts(draft: ManifestDraft) -> Iterator[Problem]:
    field = "hostPermissions"
    if draft.keys("contributes.hooks") and draft.is_sound(field) and not draft.get(field):
        yield invalid(
            field,
            "needs at least one pattern, such as https://example.com/*, when hooks are declared",
            ManifestCode.HOOKS_NEED_HOSTS,
        )


def _roles(draft: ManifestDraft, builtin: bool) -> Iterator[Problem]:
    categories = draft.get("categories")
    for _, role, field in draft.roles():
        category = _ROLE_CATEGORIES.get(role)
        if role == "pre-resolve" and not builtin:
            yield invalid(
                field,
                "is `pre-resolve`, which is kept for builtins; use `resolve` or `enrich`",
                ManifestCode.ROLE_REQUIRES_BUILTIN,
            )
        elif category and categories and category not in categories:
            yield invalid(
                field,
                f"is `{role}`, which needs `{category}` in `categories`",
                ManifestCode.ROLE_REQUIRES_CATEGORY,
            )


def _unsupported_permissions(draft: ManifestDraft) -> Iterator[Problem]:
    for permission, field in draft.entries("permissions"):
        if permission == "exec":
            yield invalid(
                field,
                "names `exec`, but plugins cannot run programs; remove it",
                ManifestCode.PERMISSION_UNSUPPORTED,
            )


def path_problems(draft: ManifestDraft) -> Iterator[Problem]:
    main, l10n = draft.get("main"), draft.get("l10n")
    if main is not None and (not _stays_inside(main) or posixpath.normpath(main) == "."):
        yield invalid(
            "main",
            "must be a file inside the plugin's folder, written with `/`, such as dist/plugin.js",
            ManifestCode.MAIN_ESCAPES_DIR,
        )
    if l10n and not _stays_inside(l10n):
        yield invalid("l10n", "must be a folder inside the plugin's folder, written with `/`")


def _stays_inside(path: str) -> bool:
    first = posixpath.normpath(path).partition("/")[0]
    return first not in ("", "..") and "\\" not in path and "\0" not in path


def _mixed_placeholders(draft: ManifestDraft) -> Iterator[Problem]:
    for text, field in draft.texts():
        if PLACEHOLDER.search(text) and not PLACEHOLDER.fullmatch(text):
            yield invalid(
                field,
                "mixes a %key% placeholder with other text; move the text into the locale file",
                ManifestCode.MIXED_PLACEHOLDER,
            )


def _public_schemas(draft: ManifestDraft) -> Iterator[Problem]:
    for command, field in draft.entries("contributes.commands"):
        if command.get("public"):
            for key in ("argsSchema", "resultSchema"):
                yield from public_schema_problems(command[key], f"{field}.{key}")

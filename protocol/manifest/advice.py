"""Warnings: parts of a manifest that are legal, but cannot do what their author hopes."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Final, get_args

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.dto import TaskType
from hookrun.protocol.exact_json import exact_json
from hookrun.protocol.hosts import HostPattern
from hookrun.protocol.manifest.document import member, misspelling_of
from hookrun.protocol.manifest.draft import ManifestDraft
from hookrun.protocol.manifest.engines import ffmpeg_minimum
from hookrun.protocol.manifest.locales import PLACEHOLDER
from hookrun.protocol.manifest.model import ALWAYS_GRANTED, GRANTABLE, ONE_LIBRARY, Problem, Schema
from hookrun.protocol.manifest.schemas import is_ignored, nodes
from hookrun.protocol.manifest.structure import CONTRIBUTIONS

_PERMISSIONS: Final = ALWAYS_GRANTED | GRANTABLE
_TASK_EVENTS: Final = frozenset({"*", *(f"onTaskType:{name}" for name in get_args(TaskType))})
_CREATE_EVENTS: Final = frozenset({"*", "onTaskType:http", "onProtocol:http", "onProtocol:https"})
_OTHER_EVENT = re.compile(r"onStartup|onProtocol:[a-z][a-z0-9+.-]*|onCommand:.+")


def warnings_for(draft: ManifestDraft) -> Iterator[Problem]:
    advisers = _contributions, _activation, _permissions, _hosts, _commands, _other_fields, _schemas
    return _warnings(draft, advisers)


def short_warnings_for(draft: ManifestDraft) -> Iterator[Problem]:
    return _warnings(draft, [_short_permissions, _short_settings])


def _warnings(
    draft: ManifestDraft, advisers: Iterable[Callable[[ManifestDraft], Iterator[tuple[str, str]]]]
) -> Iterator[Problem]:
    for advise in advisers:
        for field, message in advise(draft):
            code = ManifestCode.NO_EFFECT.value
            yield Problem(code=code, field=field, message=message, severity="warning")


def _contributions(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    for key in draft.keys("contributes"):
        if not misspelling_of(key, CONTRIBUTIONS):
            yield member("contributes", key), "is not a known contribution, and is ignored"


def _activation(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    for event, field in draft.entries("activationEvents"):
        if event not in _TASK_EVENTS and not _OTHER_EVENT.fullmatch(event):
            yield field, "is not a known activation event, and never matches"
    events = draft.get("activationEvents")
    for hook, _, _ in draft.roles():
        selecting = _CREATE_EVENTS if hook == "beforeCreate" else _TASK_EVENTS
        if events and selecting.isdisjoint(events):
            yield (
                f"contributes.hooks.{hook}",
                "can never run; add an event such as onTaskType:http to `activationEvents`",
            )


def _permissions(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    for key in ("permissions", "optionalPermissions"):
        for name, field in draft.entries(key):
            if name == "http" and draft.is_sound("hostPermissions"):
                if not draft.get("hostPermissions"):
                    yield field, "reaches no host until `hostPermissions` lists some"
            elif name.startswith(ONE_LIBRARY):
                continue
            elif name not in _PERMISSIONS and (key, name) != ("permissions", "exec"):
                meant = misspelling_of(name, _PERMISSIONS)
                yield field, "unlocks nothing" + (f"; did you mean `{meant}`?" if meant else "")


def _hosts(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    for pattern, field in draft.entries("hostPermissions"):
        if HostPattern.parse(pattern) is None:
            yield field, "matches nothing; it needs a plain host and a path such as /*, without `#`"
        elif not pattern.isascii():
            yield field, "matches nothing; percent-encode its path"


def _commands(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    seen = set()
    for command, field in draft.entries("contributes.commands"):
        if command["id"] in seen:
            yield f"{field}.id", "repeats an earlier command, and replaces it"
        seen.add(command["id"])
    for command_id, field in draft.entries("invokesCommands"):
        if command_id.startswith(f"{draft.get('id')}."):
            yield field, "is the plugin's own command, which it cannot call; call the function"


def _other_fields(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    if (wanted := draft.get("engines.ffmpeg")) and ffmpeg_minimum(wanted) is None:
        yield "engines.ffmpeg", "is never satisfied; write a minimum such as >=6.0"
    if draft.is_sound("l10n") and not draft.get("l10n"):
        for text, field in draft.texts():
            if PLACEHOLDER.fullmatch(text):
                yield field, "is shown as written until `l10n` names a folder of locale files"


def _schemas(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    settings = "contributes.configuration.schema"
    yield from _ignored_keywords(draft.get(settings), settings)
    for command, field in draft.entries("contributes.commands"):
        for key in ("argsSchema", "resultSchema"):
            yield from _ignored_keywords(command.get(key), f"{field}.{key}")
    yield from _inexact_defaults(draft, settings)


def _short_permissions(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    for name, field in draft.entries("permissions"):
        if name in ("http", "http.cookies") and draft.is_sound("hosts") and not draft.get("hosts"):
            yield field, "reaches no host until `hosts` lists some"


def _short_settings(draft: ManifestDraft) -> Iterator[tuple[str, str]]:
    yield from _ignored_keywords(draft.get("config"), "config")
    yield from _inexact_defaults(draft, "config")


def _ignored_keywords(schema: Schema | None, field: str) -> Iterator[tuple[str, str]]:
    for node, path, _ in nodes(schema or {}, field):
        for keyword in filter(is_ignored, node):
            yield member(path, keyword), "is not a known keyword, and is ignored"


def _inexact_defaults(draft: ManifestDraft, settings: str) -> Iterator[tuple[str, str]]:
    for key, node in (draft.get(settings) or {}).get("properties", {}).items():
        try:
            exact_json("default", node.get("default"))
        except ValueError as error:
            yield member(f"{settings}.properties", key), f"cannot be given its default: {error}"

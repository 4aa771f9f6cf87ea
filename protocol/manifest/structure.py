"""Every field of `motrix-plugin.json`, and the `Manifest` made from them."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, Final, get_args

from ada_url import check_url

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.hosts import ALL_URLS, Target
from hookrun.protocol.manifest.model import (
    ALWAYS_GRANTED,
    DEFAULT_HEAP_MB,
    ROLES,
    Command,
    Engines,
    Manifest,
    Problem,
)
from hookrun.protocol.manifest.schemas import bounded_schema
from hookrun.protocol.manifest.shapes import (
    ANYTHING,
    BOOLEAN,
    STRING,
    integer,
    invalid,
    list_of,
    matching,
    object_of,
    one_of,
    satisfying,
    text,
)

PLUGIN_ID: Final = r"[a-z0-9][a-z0-9-]{0,38}\.[a-z0-9][a-z0-9-]{0,99}"
PUBLIC_COMMANDS: Final = 32

ID: Final = matching(PLUGIN_ID, "publisher.name: up to 39 and 100 of a-z 0-9 -, with one dot")
# Every delivery and every record of a call repeats it, outside any quota.
VERSION: Final = matching(
    r"(?=.{1,128}\Z)\d+\.\d+\.\d+(-[\w.]+)?(\+[\w.]+)?",
    "a version such as 1.2.0 or 1.2.0-beta.1, of at most 128 characters",
)

_COMMAND_ID = PLUGIN_ID + r"\.[A-Za-z0-9._-]{1,87}"
_HOST_PATTERN = re.compile(
    r"(?:\*|https?)://(?:\*|(?:\*\.)?[A-Za-z0-9.-]+|(?P<ipv6>\[[0-9A-Fa-f:.]+\]))(?:/[^\s\ufeff]*)?"
)
_RANGE = matching(r"[\^~><=!\s.*+0-9A-Za-z-]+", "a version range such as >=2.0.0 <3.0.0")
_PERMISSION = matching(r"[a-z][a-z0-9.]{0,63}", "a permission name such as http or fs.task.read")


def _is_host_pattern(value: Any) -> bool:
    if not isinstance(value, str) or len(value) > 256:
        return False
    if parts := _HOST_PATTERN.fullmatch(value):
        return not parts["ipv6"] or Target.parse(f"http://{parts['ipv6']}/") is not None
    return value == ALL_URLS


def _required_permission(value: Any, path: str) -> Iterator[Problem]:
    yield from _PERMISSION(value, path)
    if isinstance(value, str) and value in ALWAYS_GRANTED:
        yield invalid(path, f"names `{value}`, which every plugin has; remove it")


_COMMAND_FIELDS = object_of(
    required={
        "id": matching(_COMMAND_ID, "the plugin's id, a dot, and 1 to 87 of A-Z a-z 0-9 . _ -"),
        "title": text(128, least=1),
    },
    optional={
        "icon": text(64),
        "public": BOOLEAN,
        "argsSchema": bounded_schema,
        "resultSchema": bounded_schema,
    },
)


def _is_public(command: Any) -> bool:
    return isinstance(command, dict) and command.get("public") is True


def _command(value: Any, path: str) -> Iterator[Problem]:
    yield from _COMMAND_FIELDS(value, path)
    for key in ("argsSchema", "resultSchema"):
        if _is_public(value) and key not in value:
            yield invalid(
                f"{path}.{key}",
                "is required for a public command",
                ManifestCode.PUBLIC_MISSING_SCHEMA,
            )


def _commands(value: Any, path: str) -> Iterator[Problem]:
    yield from list_of(_command, 64)(value, path)
    if isinstance(value, list) and sum(map(_is_public, value)) > PUBLIC_COMMANDS:
        yield invalid(
            path, f"has more than {PUBLIC_COMMANDS} public commands", ManifestCode.TOO_MANY_PUBLIC
        )


CONTRIBUTIONS: Final = {
    "commands": _commands,
    "hooks": object_of({}, dict.fromkeys(get_args(Hook), object_of({"role": one_of(*ROLES)}, {}))),
    "configuration": object_of(
        required={"schema": bounded_schema},
        optional={"title": text(128), "description": text(512)},
    ),
}

MANIFEST: Final = object_of(
    required={
        "manifestVersion": integer(1, 1, "the number 1"),
        "id": ID,
        "name": text(128, least=1),
        "version": VERSION,
        "description": text(512),
        "categories": list_of(
            one_of("site-resolver", "post-action", "theme", "productivity", "integration"),
            most=8,
            least=1,
        ),
        "engines": object_of({"motrix": _RANGE}, {"ffmpeg": _RANGE}),
        "main": text(256),
        "permissions": list_of(_required_permission, 32),
        "activationEvents": list_of(text(128), most=64, least=1),
        "contributes": object_of({}, CONTRIBUTIONS, others=ANYTHING),
    },
    optional={
        "$schema": STRING,
        "author": text(256),
        "homepage": satisfying(lambda value: isinstance(value, str) and check_url(value), "a URL"),
        "repository": text(512),
        "license": text(64),
        "icon": text(256),
        "keywords": list_of(text(32), 16),
        "requestedHeapMB": integer(32, 64, "a whole number from 32 to 64"),
        "optionalPermissions": list_of(_PERMISSION, 32),
        "hostPermissions": list_of(
            satisfying(
                _is_host_pattern,
                "<all_urls> or a pattern such as https://*.example.com/*, "
                "with an ASCII host, no port and at most 256 characters",
            ),
            most=64,
        ),
        "invokesCommands": list_of(
            matching(
                rf"(?=.{{1,128}}\Z){_COMMAND_ID}",
                "a full command id of at most 128 characters, without wildcards",
            ),
            most=64,
        ),
        "l10n": text(256),
    },
)


def build_manifest(document: dict[str, Any]) -> Manifest:
    """`document` must have the shape `MANIFEST`."""
    contributes = document["contributes"]
    configuration = contributes.get("configuration", {})
    return Manifest(
        id=document["id"],
        name=document["name"],
        version=document["version"],
        description=document["description"],
        categories=tuple(document["categories"]),
        engines=Engines(**document["engines"]),
        main=posixpath.normpath(document["main"]),
        activation_events=tuple(document["activationEvents"]),
        requested_heap_mb=int(document.get("requestedHeapMB", DEFAULT_HEAP_MB)),
        permissions=tuple(document["permissions"]),
        optional_permissions=tuple(document.get("optionalPermissions", ())),
        host_permissions=tuple(document.get("hostPermissions", ())),
        invokes_commands=tuple(document.get("invokesCommands", ())),
        hooks={hook: entry["role"] for hook, entry in contributes.get("hooks", {}).items()},
        commands={
            entry["id"]: Command(
                id=entry["id"],
                title=entry["title"],
                public=entry.get("public", False),
                args_schema=entry.get("argsSchema"),
                result_schema=entry.get("resultSchema"),
            )
            for entry in contributes.get("commands", ())
        },
        config_schema=configuration.get("schema"),
        config_title=configuration.get("title"),
        config_description=configuration.get("description"),
        l10n=posixpath.normpath(document["l10n"]) if document.get("l10n") else None,
        author=document.get("author"),
        homepage=document.get("homepage"),
        repository=document.get("repository"),
        license=document.get("license"),
        icon=document.get("icon"),
        keywords=tuple(document.get("keywords", ())),
    )

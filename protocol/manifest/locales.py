"""Locale files, and the `%key%` placeholders that a manifest fills from them."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final

from msgspec.structs import replace

from hookrun.protocol.codes import ManifestCode
from hookrun.protocol.manifest.document import DOCUMENT_BYTES, quoted, read_document
from hookrun.protocol.manifest.model import Manifest, Problem, Schema

FALLBACK_LANGUAGE: Final = "en-US"
PLACEHOLDER: Final = re.compile(r"%([A-Za-z0-9_.-]+)%")
# Hundreds of places may name one message, and each is a copy once the plugin is described.
_TEXT_CHARACTERS: Final = 4096


def _usual_case(tag: str) -> str:
    """A tag means the same in any case, but its file has one name, such as `zh-Hant-TW`."""
    language, *rest = tag.lower().split("-")
    cased = {2: str.upper, 4: str.capitalize}
    return "-".join([language, *(cased.get(len(part), str)(part) for part in rest)])


def tags_to_read(language: str) -> list[str]:
    """The files whose messages make up a language's, each laid over those before it."""
    return list(dict.fromkeys([FALLBACK_LANGUAGE, _usual_case(language), language]))


def read_messages(data: bytes) -> dict[str, str]:
    """The messages of one locale file. A broken file has none."""
    try:
        return flatten(read_document(data))
    except ValueError:
        return {}


def flatten(tree: Mapping[str, Any]) -> dict[str, str]:
    """Nested objects become dotted keys, and leaves that are not strings are dropped."""
    messages = {}
    # A long key above many leaves would otherwise turn a small file into gigabytes.
    budget = DOCUMENT_BYTES

    def collect(branch: Mapping[str, Any], prefix: str) -> None:
        nonlocal budget
        for key, value in branch.items():
            budget -= len(prefix) + len(key)
            if budget < 0:
                raise ValueError(f"has more than {DOCUMENT_BYTES} characters of dotted keys")
            if isinstance(value, str):
                messages[prefix + key] = value
            elif isinstance(value, dict):
                collect(value, f"{prefix}{key}.")

    collect(tree, "")
    return messages


def substitute(text: str, messages: Mapping[str, str]) -> str:
    """The message that `text` stands for, or `text` if it is no placeholder or has no message."""
    placeholder = PLACEHOLDER.fullmatch(text)
    return messages.get(placeholder[1], text) if placeholder else text


def localized(manifest: Manifest, messages: Mapping[str, str]) -> Manifest:
    """`messages` are those of the host's language, laid over those of `FALLBACK_LANGUAGE`."""
    return _with_texts(manifest, lambda text: substitute(text, messages)[:_TEXT_CHARACTERS])


def coverage_problems(manifest: Manifest, fallback: bytes | None) -> Iterator[Problem]:
    """What stops a plugin from being packed. `fallback` is its en-US file, if it has one."""
    if manifest.l10n is None:
        return
    file = f"names the folder {quoted(manifest.l10n)}, whose {FALLBACK_LANGUAGE}.json"
    try:
        if fallback is None:
            raise ValueError("is missing; add it")
        messages = flatten(read_document(fallback))
    except ValueError as error:
        code = ManifestCode.LOCALE_MISSING_EN_US
        yield Problem(code=code.value, field="l10n", message=f"{file} {error}")
        return
    missing = set()

    def note(text: str) -> str:
        if (placeholder := PLACEHOLDER.fullmatch(text)) and placeholder[1] not in messages:
            missing.add(placeholder[1])
        return text

    _with_texts(manifest, note)
    if missing:
        yield Problem(
            code=ManifestCode.LOCALE_MISSING_KEYS.value,
            field="l10n",
            message=f"{file} lacks: {', '.join(sorted(missing))}",
        )


def _with_texts(manifest: Manifest, change: Callable[[str], str]) -> Manifest:
    return replace(
        manifest,
        name=change(manifest.name),
        description=change(manifest.description),
        commands={
            command.id: replace(command, title=change(command.title))
            for command in manifest.commands.values()
        },
        config_title=manifest.config_title and change(manifest.config_title),
        config_description=manifest.config_description and change(manifest.config_description),
        config_schema=manifest.config_schema and _schema_with_texts(manifest.config_schema, change),
    )


def _schema_with_texts(schema: Schema, change: Callable[[str], str]) -> Schema:
    copy = schema | {key: change(schema[key]) for key in ("title", "description") if key in schema}
    if "items" in schema:
        copy["items"] = _schema_with_texts(schema["items"], change)
    if "properties" in schema:
        copy["properties"] = {
            name: _schema_with_texts(child, change) for name, child in schema["properties"].items()
        }
    return copy

"""A plugin's settings as a form, and the form as a change to its settings.

Each field carries what it first showed, so that saving changes only what was edited. A secret
shows nothing: left blank, it stays as it is.
"""

import json
from typing import Any, Final, Literal, NamedTuple

from hookrun.supervisor import HookError, Plugin
from hookrun.supervisor.console.links import segment
from hookrun.supervisor.console.rendering import as_json
from hookrun.supervisor.console.visit import Form

Kind = Literal["switch", "choice", "choices", "number", "text", "lines", "json"]

_UNSET: Final = object()


class Field(NamedTuple):
    key: str
    schema: dict[str, Any]
    kind: Kind
    secret: bool
    is_set: bool
    required: bool
    # For a choice, each value as JSON, and its label.
    options: dict[str, str]
    # What the browser would send for it: as it is stored, and as it was last typed.
    stored: list[str]
    typed: list[str]

    @property
    def name(self) -> str:
        return segment(self.key)

    @property
    def was(self) -> str:
        return json.dumps(self.stored)


def fields_of(plugin: Plugin, submitted: Form) -> list[Field]:
    """After a refusal, `submitted` puts back what was typed, except for secrets."""
    schema = plugin.config_schema or {}
    fields = []
    for key, node in schema.get("properties", {}).items():
        rules = node if isinstance(node, dict) else {}
        secret = key in plugin.secret_settings
        value = _UNSET if secret else plugin.config.get(key, _UNSET)
        kind, options = _control(rules, value, secret=secret)
        stored = _texts(kind, value, options)
        typed = _sent(submitted, key) if _is_edited(submitted, key) and not secret else stored
        is_set = key in plugin.secrets or key in plugin.config
        required = key in schema.get("required", ())
        fields.append(Field(key, rules, kind, secret, is_set, required, options, stored, typed))
    return fields


def changes_in(form: Form, plugin: Plugin) -> tuple[dict[str, Any], list[str]]:
    """The values to set, and the keys to unset."""
    values: dict[str, Any] = {}
    unset = []
    for field in fields_of(plugin, form):
        sent = _sent(form, field.key)
        if f"clear:{field.name}" in form and not sent:
            unset.append(field.key)
        elif not _is_edited(form, field.key):
            continue
        elif (value := _value(field, sent)) is not _UNSET:
            values[field.key] = value
        elif not field.secret:
            unset.append(field.key)
    return values, unset


def _control(rules: dict[str, Any], value: Any, *, secret: bool) -> tuple[Kind, dict[str, str]]:
    """A value that its control would alter, or could not show, is edited as JSON."""
    kind, items = rules.get("type"), rules.get("items")
    absent = value is _UNSET
    if secret:
        return "text" if kind == "string" else "json", {}
    if (options := _options(rules)) and (absent or json.dumps(value) in options):
        return "choice", options
    if kind == "array" and (options := _options(items)):
        listed = [json.dumps(each) for each in value] if isinstance(value, list) else None
        in_order = listed is not None and listed == [it for it in options if it in listed]
        return ("choices", options) if absent or in_order else ("json", {})
    if kind == "boolean" and (absent or isinstance(value, bool)):
        # A switch cannot say "unset".
        return ("choice", {"true": "On", "false": "Off"}) if absent else ("switch", {})
    if kind in ("integer", "number") and (absent or type(value) in (int, float)):
        return "number", {}
    if kind == "string" and (absent or isinstance(value, str)):
        if absent or value.isprintable():
            return "text", {}
        if value.replace("\n", "").replace("\t", "").isprintable():
            return "lines", {}
    return "json", {}


def _options(rules: object) -> dict[str, str]:
    allowed = rules.get("enum", []) if isinstance(rules, dict) else []
    return {json.dumps(it): it if isinstance(it, str) else json.dumps(it) for it in allowed}


def _texts(kind: Kind, value: Any, options: dict[str, str]) -> list[str]:
    if value is _UNSET:
        return []
    match kind:
        case "switch":
            return ["true"] if value else []
        case "choices":
            return [option for option in options if option in map(json.dumps, value)]
        case "text" | "lines":
            return [value] if value else []
        case "json":
            return [as_json(value)]
    return [json.dumps(value)]


def _sent(form: Form, key: str) -> list[str]:
    return [text.replace("\r\n", "\n") for text in form.getlist(f"set:{segment(key)}") if text]


def _is_edited(form: Form, key: str) -> bool:
    return form.get(f"was:{segment(key)}") not in (None, json.dumps(_sent(form, key)))


def _value(field: Field, sent: list[str]) -> Any:
    try:
        if field.kind == "switch":
            return sent == ["true"]
        if field.kind == "choices":
            return [json.loads(each) for each in sent]
        if not sent:
            return _UNSET
        if field.kind == "number":
            # Not as JSON, which has no `.5` or `007`.
            return int(sent[0]) if sent[0].removeprefix("-").isdigit() else float(sent[0])
        return sent[0] if field.kind in ("text", "lines") else json.loads(sent[0])
    except json.JSONDecodeError as error:
        where = f"{error.msg}, at line {error.lineno} and column {error.colno}"
    except (ValueError, RecursionError):
        where = "it is too long or too deep"
    fault = "is not a number" if field.kind == "number" else f"is not JSON: {where}"
    raise HookError("host.config_invalid", f"Nothing was saved: `{field.key}` {fault}.")

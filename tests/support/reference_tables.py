"""The manual's tables of settings and error codes, from the comment above each in the source."""

import inspect
import json
import re
from functools import cache

import msgspec
from msgspec import inspect as types

from hookrun.protocol.codes import CODES
from hookrun.supervisor.api.reloading import _LIVE
from hookrun.supervisor.settings.ingest import WatchSettings
from hookrun.supervisor.settings.tree import Settings

# How the manual writes the name of a table that there may be several of.
_KEYED = {"ingest": "<downloader>", "libraries": "<name>", "plugins": '"<id>"'}
_MODULES = ["host", "plugins", "calls", "downloads", "packages"]
_SIZES = {"TiB": 1 << 40, "GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}
_TIMES = {"d": 86_400, "h": 3600, "min": 60}
_PLAIN = {types.BoolType: "`true`, `false`", types.DictType: "A table", types.StructType: "A table"}


@cache
def _comments(kind):
    found = re.findall(r"^((?:    #.*\n)*)    (\w+)(?::| =)", inspect.getsource(kind), re.M)
    return {name: " ".join(line[6:] for line in text.splitlines()) for text, name in found}


def _meaning(kind, name):
    text = _comments(kind)[name]
    assert text, f"write a comment above {kind.__name__}.{name}"
    return text


def code_tables():
    kinds = dict.fromkeys(map(type, CODES.values()))
    for kind in sorted(kinds, key=lambda it: _MODULES.index(it.__module__.rpartition(".")[2])):
        heading, _, note = kind.__doc__.partition(".")
        yield f"\n## {heading}\n" + (f"\n{note.strip()}\n" if note else "")
        yield "| Code | Fault | Meaning |\n|---|---|---|"
        for code in kind:
            fault = code.fault + " ↻" * code.retryable
            yield f"| `{code}` | {fault} | {_meaning(kind, code.name)} |"


def settings_tables():
    tables = {field.name: _table_in(field.type) for field in types.type_info(Settings).fields}
    yield "\n## Outside any table\n"
    yield from _rows(Settings, [name for name, table in tables.items() if not table])
    for name, table in tables.items():
        if table:
            title = f"{name}.{_KEYED[name]}" if name in _KEYED else name
            yield from _section(title, _meaning(Settings, name), table, name in _LIVE)
        if name == "ingest":
            yield from _section("ingest.watch", WatchSettings.__doc__, WatchSettings, name in _LIVE)


def _section(title, about, table, is_live):
    yield f"\n## `{title}`\n\n{about}{' A reload applies a change.' * is_live}\n"
    yield from _rows(table, _comments(table))


def _table_in(hint):
    if isinstance(hint, types.UnionType):
        return _table_in(hint.types[0])
    if isinstance(hint, types.DictType):
        return _table_in(hint.value_type)
    return hint.cls if isinstance(hint, types.StructType) else None


def _rows(table, names):
    yield "| Key | Default | Values | Meaning |\n|---|---|---|---|"
    fields = {field.name: field for field in types.type_info(table).fields}
    for name in names:
        default, values = _default(name, fields[name]), _values(name, fields[name].type)
        yield f"| `{name}` | {default} | {values} | {_meaning(table, name)} |"


def _default(name, field):
    value = field.default
    if field.required:
        return "Required"
    if value is msgspec.NODEFAULT or value in (None, ()) or isinstance(value, msgspec.Struct):
        return ""
    is_number = type(value) in (int, float)
    return _amount(name, value, field.type) if is_number else f"`{json.dumps(value)}`"


def _values(name, hint):
    match hint:
        case types.Metadata():
            described = hint.extra_json_schema["description"]
            return described if ":/" in described[:8] else described[0].upper() + described[1:]
        case types.UnionType():
            return _values(name, hint.types[0])
        case types.LiteralType():
            return ", ".join(f'`"{each}"`' for each in hint.values)
        case types.IntType() | types.FloatType():
            least, most = (it is not None and _amount(name, it, hint) for it in (hint.ge, hint.le))
            if least and most:
                return f"{least} to {most}"
            return f"At least {least}" if least else f"Up to {most}" if most else "A number"
        case types.ListType() | types.VarTupleType():
            return "A list"
    return _PLAIN.get(type(hint), "Text")


def _amount(name, number, hint):
    """Every setting that may have a fraction is a number of seconds."""
    is_time = isinstance(getattr(hint, "types", [hint])[0], types.FloatType)
    units = _SIZES if "bytes" in name else _TIMES if is_time else {}
    for unit, size in units.items():
        if number and number % size == 0:
            return f"{int(number // size):,} {unit}"
    return f"{number:,}" + " s" * is_time

"""Walks the public surface, to write the reference pages and the list that pins it.

`make reference` runs this file.
"""

import inspect
import re
import textwrap
from configparser import ConfigParser
from pathlib import Path
from typing import get_args, get_type_hints

import click
import msgspec

from hookrun import supervisor
from hookrun.cli.main import main
from hookrun.protocol.codes import CODES, Reason
from hookrun.supervisor import testing
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.operations.declare import Declared, Stream
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.settings.tree import Settings

ROOT = Path(__file__).parents[2]
PINNED = ROOT / "tests/public_surface.txt"
_GENERATED = "`make reference` writes this page from the source."


def contexts(command=main, name="hookctl", parent=None):
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from contexts(command.get_command(context, child), child, context)


def operations():
    """Each operation under the name by which it is called."""
    host = Api(None)
    spaces = {"": host} | {f"{k}.": space for k, space in vars(host).items() if k[0] != "_"}
    for prefix, space in spaces.items():
        for kind in reversed(type(space).__mro__):
            for name, member in vars(kind).items():
                if isinstance(member, Declared) and name[0] != "_":
                    yield f"host.{prefix}{name}", member


def structs_in(hint, found):
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct) and hint not in found:
        found.append(hint)
        for field in msgspec.structs.fields(hint):
            structs_in(field.type, found)
    for argument in get_args(hint):
        structs_in(argument, found)
    return found


def records():
    found = [supervisor.Progress, supervisor.Notification]
    for _, declared in operations():
        structs_in(declared.signature.result, found)
    return sorted(found, key=lambda record: record.__name__)


def settings_keys(table=Settings, prefix=""):
    for field in msgspec.structs.fields(table):
        nested = structs_in(field.type, [])
        if nested:
            keyed = "" if nested[0] is field.type else "*."
            yield from settings_keys(nested[0], f"{prefix}{field.name}.{keyed}")
        else:
            yield prefix + field.name


def error_codes():
    return {*map(str, CODES), *map(str, Reason)}


def surface():
    """A line for each thing that a program may rely on."""
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    scripts = re.findall(r"(\S+) =", setup["options.entry_points"]["console_scripts"])
    lines = {f"program {name}" for name in scripts}
    lines |= {f"export {name}" for name in supervisor.__all__}
    lines |= {f"export testing.{name}" for name in testing.__all__}
    lines |= {f"keyword {name}" for name in Adapters.__optional_keys__ - {"effects"}}
    lines |= {f"setting {key}" for key in settings_keys()}
    lines |= {f"code {code}" for code in error_codes()}
    lines |= {f"field {r.__name__}.{name}" for r in records() for name in r.__struct_fields__}
    for name, declared in operations():
        parameters = _parameters(declared)
        required = [each.name for each in parameters if each.default is each.empty]
        lines.add(f"call {name}({', '.join(required)})")
        for at, each in enumerate(parameters):
            place = "keyword" if each.kind is each.KEYWORD_ONLY else at
            lines.add(f"argument {name} {each.name} {place}")
    for context in contexts():
        options = [each for each in context.command.params if isinstance(each, click.Option)]
        lines.add(f"command {context.command_path}")
        for flag in (flag for each in options for flag in each.opts + each.secondary_opts):
            lines.add(f"flag {context.command_path} {flag}")
    return lines


def cli_page():
    sections = [
        f"{'#' * min(3, len(context.command_path.split()))} {context.command_path}\n\n"
        f"```text\n{context.get_help()}\n```\n"
        for context in contexts()
    ]
    return "\n".join([*sections, _GENERATED + "\n"])


def api_page():
    lines = ["# Python API\n", "[Embedding](embedding.md) says how to get a `host`.", _GENERATED]
    lines.append("\n## Operations")
    for name, declared in operations():
        shown = [p.replace(annotation=p.empty) for p in _parameters(declared)]
        result = _type_name(get_type_hints(declared.body)["return"])
        result = (
            result.replace("AsyncIterator", "Iterator") if isinstance(declared, Stream) else result
        )
        call = f"{name}{inspect.Signature(shown)} -> {result}"
        lines.append(f"\n```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```")
        if declared.__doc__:
            lines.append("\n" + inspect.cleandoc(declared.__doc__))
    lines += ["\n## Records\n", "| Record | Fields |", "|---|---|"]
    for record in records():
        fields = ", ".join(_field(field) for field in msgspec.structs.fields(record))
        lines.append(f"| `{record.__name__}` | {fields} |")
    return "\n".join(lines) + "\n"


def pages():
    return {ROOT / "docs/cli.md": cli_page(), ROOT / "docs/api.md": api_page()}


def _parameters(declared):
    return list(inspect.signature(declared.body).parameters.values())[1:]


def _field(field):
    nested = structs_in(field.type, [])
    return f"`{field.name}`" + (f" ({nested[0].__name__})" if nested else "")


def _type_name(hint):
    text = hint.__name__ if isinstance(hint, type) else str(hint)
    return re.sub(r"\w+\.", "", text).replace("NoneType", "None")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    pinned = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned | surface())))

"""Walks the public surface, to write the reference pages and the list that pins it.

`make reference` runs this file.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from configparser import ConfigParser
from dataclasses import dataclass, fields
from pathlib import Path
from typing import get_args, get_overloads

import click
import msgspec

from hookrun import supervisor
from hookrun.cli.main import main
from hookrun.protocol.codes import CODES, Reason
from hookrun.supervisor import testing
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.operations.declare import Declared
from hookrun.supervisor.api.surface import Api
from hookrun.supervisor.settings.tree import Settings
from support.reference_tables import code_tables, settings_tables

ROOT = Path(__file__).parents[2]
PINNED = ROOT / "tests/public_surface.txt"
_GENERATED = "`make reference` writes this page from the source."
_MARKER = "`make reference` writes the rest of this page from the source."


def contexts(command=main, name="hookctl", parent=None):
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from contexts(command.get_command(context, child), child, context)


@dataclass
class Signed:
    """Something to call, under the name by which it is called."""

    name: str
    function: Callable
    # Whether its first parameter is `self`.
    is_method: bool = True

    @property
    def parameters(self):
        return list(inspect.signature(self.function).parameters.values())[self.is_method :]

    @property
    def result(self):
        """An overloaded method's is that of its blocking form, which comes last."""
        if inspect.isclass(self.function):
            return None
        hint = [self.function, *get_overloads(self.function)][-1].__annotations__.get("return")
        return _type_name(hint).replace("AsyncIterator", "Iterator")


def _members(kind):
    for base in reversed(kind.__mro__):
        for name, member in vars(base).items():
            if name[0] != "_" and (isinstance(member, Declared) or inspect.isfunction(member)):
                yield name, getattr(member, "body", member)


def _operations_of(root, called):
    spaces = {"": root} | {f"{k}.": space for k, space in vars(root).items() if k[0] != "_"}
    for prefix, space in spaces.items():
        for name, function in _members(type(space)):
            yield Signed(f"{called}.{prefix}{name}", function)


def operations():
    return list(_operations_of(Api(None), "host"))


def tenant_operations():
    return list(_operations_of(Api(None).tenant("any"), "tenant"))


def _constructor(kind):
    return Signed(kind.__name__, kind, is_method=False)


def _methods(kind):
    return [Signed(f"{kind.__name__}.{name}", function) for name, function in _members(kind)]


def declaring():
    return [
        _constructor(supervisor.App),
        *_methods(supervisor.App),
        *map(_constructor, (supervisor.Script, supervisor.GuestError)),
    ]


def sandboxes():
    return [
        Signed("evaluate", supervisor.evaluate, is_method=False),
        *map(_constructor, (supervisor.Sandbox, supervisor.BlockingSandbox)),
        *_methods(supervisor.BlockingSandbox),
    ]


def bench():
    return [_constructor(testing.Bench), *_methods(testing.Bench)]


def attributes():
    """Of the classes that are no records."""
    return {
        "Result": [*supervisor.Result.__struct_fields__],
        "Call": [each.name for each in fields(supervisor.Call)],
        "GuestError": [*vars(supervisor.GuestError("code"))],
        "HookError": [*vars(supervisor.HookError("code", "message"))],
        **{
            kind.__name__: [name for name, it in vars(kind).items() if isinstance(it, property)]
            for kind in (supervisor.Rejected, supervisor.Tenant, supervisor.Hook)
        },
        "Event": ["name"],
        "BlockingSandbox": ["logs"],
        "LogLine": ["level"],
    }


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
    structs_in(supervisor.Emitted | testing.Trial, found)
    public = {each.function for each in operations()}
    for declared in Declared.by_name.values():
        if declared.body in public:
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
    lines |= {f"keyword sandbox {name}" for name in supervisor.SandboxOptions.__optional_keys__}
    lines |= {f"setting {key}" for key in settings_keys()}
    lines |= {f"code {code}" for code in error_codes()}
    lines |= {f"field {r.__name__}.{name}" for r in records() for name in r.__struct_fields__}
    lines |= {f"field {kind}.{name}" for kind, names in attributes().items() for name in names}
    for called in (*operations(), *tenant_operations(), *declaring(), *sandboxes(), *bench()):
        name, parameters = called.name, called.parameters
        required = [each.name for each in parameters if _is_required(each)]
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
        f"```text\n{_own_help(context)}\n```\n"
        for context in contexts()
    ]
    return "\n".join([*sections, _GENERATED + "\n"])


def _own_help(context):
    """Without `--help`, which the first section shows, and a group's commands, which follow it."""
    text = context.get_help()
    if context.parent:
        text = re.sub(r"\n  -h, --help .*", "", text.partition("\n\nCommands:")[0])
        text = re.sub(r"\n\nOptions:$(?!\n )", "", text, flags=re.M)
    return text


def api_page():
    lines = ["# Python API\n", "[Embedding](embedding.md) says how to get a `host`.", _GENERATED]
    lines += ["\n## Declaring", *_entries(declaring())]
    lines += ["\n## Operations", *_entries(operations())]
    of_the_host = {each.name.removeprefix("host.") for each in operations()}
    names = {each.name.removeprefix("tenant."): each for each in tenant_operations()}
    both = dict.fromkeys(f"`{name.partition('.')[0]}`" for name in names if name in of_the_host)
    told = f"`host.tenant(name)` has the host's {', '.join(both)}, for that tenant alone."
    told += " Annotate it as `AsyncTenant` or `BlockingTenant`. It also has:"
    lines += ["\n## A tenant\n", textwrap.fill(told, 100)]
    lines += _entries(each for name, each in names.items() if name not in of_the_host)
    told = "[Sandboxes](sandboxes.md) lists the options. `Sandbox` has the same methods, to await."
    lines += ["\n## Sandboxes\n", told, *_entries(sandboxes())]
    lines += ["\n## Testing\n", "This is in `hookrun.supervisor.testing`.", *_entries(bench())]
    lines += ["\n## Objects\n", "| Class | Attributes | What it is |", "|---|---|---|"]
    for kind, names in attributes().items():
        summary = inspect.getdoc(getattr(supervisor, kind)).partition("\n")[0]
        lines.append(f"| `{kind}` | {', '.join(f'`{name}`' for name in names)} | {summary} |")
    lines += ["\n## Records\n", "| Record | Fields |", "|---|---|"]
    for record in records():
        fields = ", ".join(_field(field) for field in msgspec.structs.fields(record))
        lines.append(f"| `{record.__name__}` | {fields} |")
    return "\n".join(lines) + "\n"


def pages():
    return {
        ROOT / "docs/cli.md": cli_page(),
        ROOT / "docs/api.md": api_page(),
        **_below_its_introduction(ROOT / "docs/settings.md", settings_tables()),
        **_below_its_introduction(ROOT / "docs/errors.md", code_tables()),
    }


def _below_its_introduction(page, lines):
    introduction, marker, _ = page.read_text(encoding="utf-8").partition(_MARKER)
    return {page: "\n".join([introduction + marker, *lines, ""])}


def _is_required(parameter):
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD


def _entries(section):
    for called in section:
        shown = inspect.Signature([p.replace(annotation=p.empty) for p in called.parameters])
        call = f"{called.name}{shown}" + (f" -> {called.result}" if called.result else "")
        yield f"\n```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"
        if doc := called.function.__doc__:
            yield "\n" + inspect.cleandoc(doc)


def _field(field):
    nested = structs_in(field.type, [])
    return f"`{field.name}`" + (f" ({nested[0].__name__})" if nested else "")


def _type_name(hint):
    text = hint.__name__ if isinstance(hint, type) else str(hint)
    return (
        re.sub(r"\w+\.", "", text)
        .replace("NoneType", "None")
        .replace("~", "")
        .replace("[Mode]", "")
    )


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    pinned = set(PINNED.read_text().splitlines()) if PINNED.exists() else set()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned | surface())))

"""`hookctl init`, `types`, `check` and `pack`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Final

import click

from hookrun.cli.application import app_keyword, app_option, imported
from hookrun.cli.output import json_option, print_fields, print_json, print_line, say
from hookrun.cli.paths import UserFile, UserPath
from hookrun.cli.shell import reading
from hookrun.supervisor import BlockingSupervisor
from hookrun.supervisor.testing import first_entry, init_plugin, plugin_types


@click.command()
@click.argument("folder", metavar="DIR", type=UserPath(path_type=Path))
@click.option(
    "--id",
    "plugin_id",
    metavar="PUBLISHER.NAME",
    help="[default: the folder's name if it reads so, else local.NAME]",
)
@click.option("--typescript", is_flag=True, help="Write TypeScript, to build with npm.")
@app_option()
@json_option
def init(
    folder: Path, plugin_id: str | None, typescript: bool, app: str | None, as_json: bool
) -> None:
    """Write a small working plugin, with tests. The plain JavaScript one needs no Node.

    With --app it handles that application's hooks, and otherwise those of downloads.
    """
    application = None if app is None else imported(app)
    language: Final = "typescript" if typescript else "javascript"
    plugin_id, files = init_plugin(folder, plugin_id, language, app=app)
    if as_json:
        print_json({"id": plugin_id, "folder": str(folder.absolute()), "files": files})
        return
    print_line(f"Wrote {plugin_id} in {folder}: {', '.join(files)}.")
    quoted = shlex.quote(str(folder))
    source = next(name for name in files if name.endswith(("index.ts", "plugin.js")))
    say(f"Edit {folder / source}, then:")
    if typescript:
        say(f"  npm install --prefix {quoted} && npm run --prefix {quoted} build")
    entry = f"{first_entry(application).name} --app {app}" if application else "beforeFinalize"
    say(f"  hookctl try {quoted} {entry}")


@click.command()
@click.argument("app", metavar="MODULE:NAME")
@click.option(
    "--plugin",
    metavar="DIR",
    type=UserPath(path_type=Path),
    help="Type `config` by the settings in this plugin's hookrun.json.",
)
@click.option(
    "--globals",
    "with_globals",
    is_flag=True,
    help="Also declare fetch and the other globals, for a project that has no `dom` library.",
)
@click.option(
    "-o",
    "--out",
    metavar="FILE",
    type=UserFile("wb", lazy=True),
    default="-",
    help="Where to write.  [default: standard output]",
)
def types(app: str, plugin: Path | None, with_globals: bool, out: IO[bytes]) -> None:
    """Write the TypeScript declarations of "hookrun" for an application, such as shop:app.

    They type its hooks, events and functions. The module is imported from the current folder.
    """
    declarations = plugin_types(imported(app), plugin, with_globals=with_globals)
    out.write(declarations.encode(errors="replace"))


@click.command()
@click.argument("path")
@click.option("--builtin", is_flag=True, help="Allow the publishers and roles kept for builtins.")
@app_option(help="Also check its hooks and permissions against this application.")
@json_option
def check(path: str, builtin: bool, app: str | None, as_json: bool) -> None:
    """Report every problem of a plugin's folder or .moext, each with its field.

    The bundle is loaded in a confined worker, and nothing is installed. Warnings alone exit 0.
    """
    with _scratch(app) as host:
        problems = host.plugins.check(path, builtin=builtin)
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json(problems)
    else:
        for problem in problems:
            print_line(f"{problem.severity}: {problem} [{problem.code}]")
        say(f"Errors: {errors}. Warnings: {len(problems) - errors}.")
    if errors:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("-o", "--out", default=".", metavar="DIR", help="Where to write.  [default: here]")
@click.option("--key", metavar="FILE", help="An Ed25519 private key, in PEM, to sign with.")
@click.option("--builtin", is_flag=True, help="Allow the publishers and roles kept for builtins.")
@app_option(help="Also check its hooks and permissions against this application.")
@json_option
def pack(
    folder: str, out: str, key: str | None, builtin: bool, app: str | None, as_json: bool
) -> None:
    """Check a plugin's folder, and write ID-VERSION.moext.

    The same files give the same bytes on any machine.
    """
    with _scratch(app) as host:
        packed = host.plugins.pack(folder, out, key=key, builtin=builtin)
    if as_json:
        print_json(packed)
    else:
        print_fields(
            {
                "archive": packed.path,
                "bytes": packed.size,
                "sha256": packed.digest,
                "signature": packed.signature_path,
            }
        )


@contextmanager
def _scratch(app: str | None) -> Iterator[BlockingSupervisor]:
    """A throwaway home with the real one's settings."""
    # With the shared inboxes, it would take the real home's reports and throw them away.
    settings = reading().settings()
    del settings["ingest"]
    with (
        TemporaryDirectory(prefix="hookrun-") as home,
        BlockingSupervisor(home, database="", settings=settings, **app_keyword(app)) as host,
    ):
        yield host

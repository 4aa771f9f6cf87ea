"""`hookctl init`, `check` and `pack`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from hookrun.cli.output import json_option, print_fields, print_json, print_line, say
from hookrun.cli.paths import UserPath
from hookrun.cli.shell import reading
from hookrun.supervisor import BlockingSupervisor
from hookrun.supervisor.testing import init_plugin


@click.command()
@click.argument("folder", metavar="DIR", type=UserPath(path_type=Path))
@click.option(
    "--id",
    "plugin_id",
    metavar="PUBLISHER.NAME",
    help="[default: the folder's name if it reads so, else local.NAME]",
)
@click.option("--typescript", is_flag=True, help="Build with npm, on the published SDK's types.")
@json_option
def init(folder: Path, plugin_id: str | None, typescript: bool, as_json: bool) -> None:
    """Write a small working plugin, with tests. The plain JavaScript one needs no Node."""
    plugin_id, files = init_plugin(folder, plugin_id, "typescript" if typescript else "javascript")
    if as_json:
        print_json({"id": plugin_id, "folder": str(folder.absolute()), "files": files})
        return
    print_line(f"Wrote {plugin_id} in {folder}: {', '.join(files)}.")
    quoted = shlex.quote(str(folder))
    say(f"Edit {folder / ('src/index.ts' if typescript else 'dist/plugin.js')}, then:")
    if typescript:
        say(f"  npm install --prefix {quoted} && npm run --prefix {quoted} build")
    say(f"  hookctl try {quoted} beforeFinalize")


@click.command()
@click.argument("path")
@click.option("--builtin", is_flag=True, help="Allow the publishers and roles kept for builtins.")
@json_option
def check(path: str, builtin: bool, as_json: bool) -> None:
    """Report every problem of a plugin's folder or .moext, each with its field.

    The bundle is loaded in a confined worker, and nothing is installed. Warnings alone exit 0.
    """
    with _scratch() as host:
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
@json_option
def pack(folder: str, out: str, key: str | None, builtin: bool, as_json: bool) -> None:
    """Check a plugin's folder, and write ID-VERSION.moext.

    The same files give the same bytes on any machine.
    """
    with _scratch() as host:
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
def _scratch() -> Iterator[BlockingSupervisor]:
    """A throwaway home with the real one's settings."""
    # With the shared inboxes, it would take the real home's reports and throw them away.
    settings = reading().settings()
    del settings["ingest"]
    with (
        TemporaryDirectory(prefix="hookrun-") as home,
        BlockingSupervisor(home, settings=settings) as host,
    ):
        yield host

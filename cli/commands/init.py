"""`hookctl init`."""

import shlex
from pathlib import Path

import click

from hookrun.cli.authoring.scaffold import default_id, scaffold
from hookrun.cli.output import json_option, print_json, print_line, say


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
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
    plugin_id = default_id(folder) if plugin_id is None else plugin_id
    files = scaffold(folder, plugin_id, "typescript" if typescript else "javascript")
    if as_json:
        print_json({"id": plugin_id, "folder": str(folder.absolute()), "files": files})
        return
    print_line(f"Wrote {plugin_id} in {folder}: {', '.join(files)}.")
    quoted = shlex.quote(str(folder))
    say(f"Edit {folder / ('src/index.ts' if typescript else 'dist/plugin.js')}, then:")
    if typescript:
        say(f"  npm install --prefix {quoted} && npm run --prefix {quoted} build")
    say(f"  hookctl try {quoted} beforeFinalize")

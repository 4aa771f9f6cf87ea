"""`hookctl finalize`."""

from typing import Any, get_args

import click

from hookrun.cli.checksum import checksum_option
from hookrun.cli.output import json_option
from hookrun.cli.progress import progress_bar
from hookrun.cli.shell import Purpose, writing
from hookrun.cli.task_options import adoption_options, print_task, task_or_new
from hookrun.protocol.tasks import FinalizeMode


@click.command()
@click.argument("path")
@click.option(
    "--mode",
    type=click.Choice(get_args(FinalizeMode)),
    default="move",
    show_default=True,
    help="link and copy keep PATH, for seeding. in_place leaves the file where it is.",
)
@adoption_options
@json_option
@checksum_option
def finalize(path: str, task_id: str | None, as_json: bool, **facts: Any) -> None:
    """Run the beforeFinalize hooks, put the file or folder at PATH in its place, and print where.

    Nothing may still be writing to PATH. No file is ever overwritten. Repeating the command with
    the same --task changes nothing.
    """
    finish(task_or_new(task_id, facts["save_dir"]), path, as_json=as_json, **facts)


def finish(task_id: str, path: str, *, as_json: bool, **facts: Any) -> None:
    with writing(Purpose.TASKS) as host:
        with progress_bar("finalizing") as show:
            task = host.finalize(
                task_id,
                path,
                progress=lambda now: show(now.stage, now.done_bytes, now.total_bytes),
                **facts,
            )
        print_task(task, task.file_path, as_json=as_json)

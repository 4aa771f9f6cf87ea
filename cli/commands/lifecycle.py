"""`hookctl create`, `finalize`, `undo` and `fail`."""

from typing import Any, get_args

import click

from hookrun.cli.checksum import checksum_option
from hookrun.cli.finding import find_task
from hookrun.cli.outcomes import print_outcomes
from hookrun.cli.output import json_option, print_json, progress_bar, say
from hookrun.cli.paging import every
from hookrun.cli.shell import writing
from hookrun.cli.task_options import (
    adoption_options,
    print_task,
    request_options,
    task_or_new,
    type_options,
)
from hookrun.supervisor import FinalizeMode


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
    with writing("tasks") as host:
        with progress_bar("finalizing") as show:
            task = host.finalize(
                task_id,
                path,
                progress=lambda now: show(now.stage, now.done_bytes, now.total_bytes),
                **facts,
            )
        print_task(task, task.file_path, as_json=as_json)


@click.command()
@click.argument("named", metavar="TASK")
@json_option
def undo(named: str, as_json: bool) -> None:
    """Take back the finalize of a completed task, and print what became of each file.

    TASK is an id, the start of one, or a path that only one completed task has had to do with.
    What was moved goes back, links and copies are removed, and a file that was replaced returns.
    Nothing is undone if a file has changed since, or if the only copy of one would be removed.
    """
    with writing() as host:
        task_id = find_task(host, named, to_undo=True)
        with progress_bar("undoing") as show:
            task = host.undo(
                task_id, progress=lambda now: show(now.stage, now.done_bytes, now.total_bytes)
            )
        if as_json:
            print_json(task)
        else:
            print_outcomes(every(host.tasks.files, task_id=task_id))
            say(f"Undid {task.id}.")


@click.command()
@request_options
@click.option("--task", "task_id", metavar="ID", help="Your own id. Repeating it changes nothing.")
@click.option("--connections", type=int, metavar="N", help="How many the downloader may open.")
@type_options
@json_option
@checksum_option
def create(uris: tuple[str, ...], as_json: bool, **request: Any) -> None:
    """Run the beforeCreate hooks, record a task, and print its id.

    Several URLs are mirrors of one file. Download what the hooks made of them (--json has the
    whole request), then end the task with `hookctl finalize` or `hookctl fail`.
    """
    with writing("tasks") as host:
        task = host.create(list(uris), created_by="user", **request)
        print_task(task, task.id, as_json=as_json)
        if not as_json:
            for uri in task.uris:
                say(f"To download: {uri}")


@click.command()
@click.argument("named", metavar="[ID]", required=False)
@click.option("--code", help="What kind of failure it was.  [default: TASK_ERROR]")
@click.option("--message", help="What went wrong. Plugins can read it.")
@click.option("--path", help="What was downloaded so far. It is left alone.")
@click.option("--downloaded-bytes", type=int, metavar="N", help="[default: the size at --path]")
@click.option("--uploaded-bytes", type=int, metavar="N", help="What a torrent has given to others.")
@click.option("--total-bytes", type=int, metavar="N", help="The size that it would have had.")
@adoption_options
@json_option
def fail(named: str | None, task_id: str | None, as_json: bool, **facts: Any) -> None:
    """End a task in error, deliver onError, and print the task's id.

    ID is the same as --task. A task that has already failed stays as it is.
    """
    if named is not None and task_id not in (None, named):
        raise click.UsageError("Give the task once, as ID or with --task.")
    task_id = task_or_new(task_id if named is None else named, facts["save_dir"])
    with writing("tasks") as host:
        task = host.fail(task_id, **{k: value for k, value in facts.items() if value is not None})
        print_task(task, task.id, as_json=as_json)

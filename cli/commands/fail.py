"""`hookctl fail`."""

from typing import Any

import click

from hookrun.cli.output import json_option
from hookrun.cli.shell import Purpose, writing
from hookrun.cli.task_options import adoption_options, print_task, task_or_new


@click.command()
@click.argument("named", metavar="[ID]", required=False)
@click.option("--code", help="What kind of failure it was.  [default: TASK_ERROR]")
@click.option("--message", help="What went wrong. Plugins can read it.")
@click.option("--path", help="What was downloaded so far. It is left alone.")
@adoption_options
@json_option
def fail(named: str | None, task_id: str | None, as_json: bool, **facts: Any) -> None:
    """End a task in error, deliver onError, and print the task's id.

    ID is the same as --task. A task that has already failed stays as it is.
    """
    if named is not None and task_id not in (None, named):
        raise click.UsageError("Give the task once, as ID or with --task.")
    task_id = task_or_new(task_id if named is None else named, facts["save_dir"])
    with writing(Purpose.TASKS) as host:
        task = host.fail(task_id, **{k: value for k, value in facts.items() if value is not None})
        print_task(task, task.id, as_json=as_json)

"""`hookctl tasks`."""

from typing import Any, get_args

import click

from hookrun.cli.finding import find_task
from hookrun.cli.output import json_option, local_time, print_json, print_records, say
from hookrun.cli.paging import every, limit_option, newest_page, since_option
from hookrun.cli.shell import reading, writing
from hookrun.cli.timeline import print_timeline, shown_source
from hookrun.supervisor import TaskStatus


@click.group()
def tasks() -> None:
    """List, show, cancel and remove tasks."""


@tasks.command("list")
@click.option("--status", type=click.Choice(get_args(TaskStatus)), help="Only tasks in this state.")
@since_option
@limit_option
@click.option("--after", metavar="ID", help="Start behind this task.")
@json_option
def list_tasks(as_json: bool, **filters: Any) -> None:
    """List tasks, oldest first.

    Of more than --limit, the table shows the newest. --json and --after begin at the oldest.
    """
    with reading() as host:
        found = newest_page(host.tasks.list, as_json=as_json, **filters)
    print_records(
        found,
        {
            "Id": lambda task: task.id,
            "Status": lambda task: task.status,
            "Type": lambda task: task.type,
            "Created": lambda task: local_time(task.created_at),
            "File or source": lambda task: task.file_path or shown_source(task),
            "Error": lambda task: task.error and task.error.code,
        },
        as_json=as_json,
        empty="No tasks.",
    )


@tasks.command()
@click.argument("named", metavar="TASK")
@json_option
def show(named: str, as_json: bool) -> None:
    """Show a task: each plugin's turn, each delivery, and where each file went, by which rule.

    TASK is an id, the start of one, or a path: a download, or a place where a file was put.
    """
    with reading() as host:
        timeline = host.tasks.timeline(find_task(host, named))
        outcomes = list(every(host.tasks.files, task_id=timeline.id))
    if as_json:
        print_json(timeline.to_dict() | {"outcomes": outcomes})
    else:
        print_timeline(timeline, outcomes)


@tasks.command()
@click.argument("task_id", metavar="ID")
@json_option
def cancel(task_id: str, as_json: bool) -> None:
    """Stop any work on a task and end it in error. Its files stay as they are."""
    with writing("tasks") as host:
        task = host.tasks.cancel(task_id)
        if as_json:
            print_json(task)
        elif task.error and task.error.code == "host.task_cancelled":
            say(f"Cancelled {task.id}.")
        else:
            say(f"Task {task.id} had already ended ({task.status}).")


@tasks.command()
@click.argument("task_id", metavar="ID")
def remove(task_id: str) -> None:
    """Stop any work on a task and forget it. Its files and its deliveries stay."""
    with writing() as host:
        host.tasks.remove(task_id)
    say(f"Removed {task_id}.")

"""`hookctl tasks`."""

from typing import get_args

import click

from hookrun.cli.output import json_option, local_time, print_json, print_records, say
from hookrun.cli.paging import limit_option, one_page
from hookrun.cli.shell import reading, writing
from hookrun.cli.timeline import print_timeline, shown_source
from hookrun.supervisor import TaskStatus


@click.group()
def tasks() -> None:
    """List, show, cancel and remove tasks."""


@tasks.command("list")
@click.option("--status", type=click.Choice(get_args(TaskStatus)), help="Only tasks in this state.")
@limit_option
@click.option("--after", metavar="ID", help="Start behind this task.")
@json_option
def list_tasks(status: TaskStatus | None, limit: int, after: str | None, as_json: bool) -> None:
    """List tasks, oldest first."""
    with reading() as host:
        found = one_page(host.tasks.list, status=status, limit=limit, after=after)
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
@click.argument("task_id", metavar="ID")
@json_option
def show(task_id: str, as_json: bool) -> None:
    """Show a task's timeline: each plugin, the file's route and each delivery."""
    with reading() as host:
        timeline = host.tasks.timeline(task_id)
    (print_json if as_json else print_timeline)(timeline)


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

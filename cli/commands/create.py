"""`hookctl create`."""

from typing import Any

import click

from hookrun.cli.checksum import checksum_option
from hookrun.cli.output import json_option, say
from hookrun.cli.shell import Purpose, writing
from hookrun.cli.task_options import print_task, request_options, type_options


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
    with writing(Purpose.TASKS) as host:
        task = host.create(list(uris), created_by="user", **request)
        print_task(task, task.id, as_json=as_json)
        if not as_json:
            for uri in task.uris:
                say(f"To download: {uri}")

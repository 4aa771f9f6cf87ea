"""`hookctl get`."""

import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import click

from hookrun.cli.checksum import checksum_option
from hookrun.cli.commands.lifecycle import finish
from hookrun.cli.output import json_option, progress_bar, say
from hookrun.cli.shell import reading, writing
from hookrun.cli.task_options import request_options
from hookrun.supervisor import HookError, Task, download

_LOOK_EVERY: Final = 1.0


@click.command()
@request_options
@json_option
@checksum_option
def get(uris: tuple[str, ...], as_json: bool, **request: Any) -> None:
    """Download a URL with every hook on the way, and print where the file ended up.

    Several URLs are mirrors of one file. Other commands can use the home during the download.
    """
    if any(uri.lower().startswith(("ftp:", "magnet:")) for uri in uris):
        raise click.UsageError(
            "get downloads only HTTP and HTTPS. Use another downloader, then `hookctl finalize`."
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    network = reading().settings()["network"]
    # Not as a task command, which would hold the download up until older deliveries were made.
    with writing() as host:
        task = host.create(list(uris), created_by="user", **request)
    path = _download_or_end(task, network)
    try:
        finish(task.id, str(path), as_json=as_json)
        if path.exists():
            say(f"The download itself was not needed, and stays at {path}.")
    except HookError as error:
        if path.exists():
            again = shlex.join(["hookctl", "finalize", str(path), "--task", task.id])
            error.message = f"{error.message.rstrip('.')}. The download was kept: `{again}`"
            error.details["path"] = str(path)
        raise
    finally:
        with suppress(OSError):
            path.parent.rmdir()


def _download_or_end(task: Task, network: dict[str, Any]) -> Path:
    try:
        return _download(task, network)
    except KeyboardInterrupt:
        with writing("tasks") as host:
            host.tasks.cancel(task.id)
        raise
    except HookError as error:
        error.task_id = task.id
        if error.code == "host.download_failed":
            with writing("tasks") as host:
                host.fail(task.id, code=error.code, message=error.message)
        raise


def _download(task: Task, network: dict[str, Any]) -> Path:
    next_look = time.monotonic() + _LOOK_EVERY
    with progress_bar("connecting") as show:

        def on_progress(done: int, total: int | None) -> None:
            nonlocal next_look
            show("downloading", done, total)
            if time.monotonic() >= next_look:
                _require_wanted(task.id)
                next_look = time.monotonic() + _LOOK_EVERY

        return download(
            task, on_progress=on_progress, ca_file=network["ca_file"], proxy=network["proxy"]
        )


def _require_wanted(task_id: str) -> None:
    """Another command may have cancelled or removed the task."""
    with reading() as host:
        if host.tasks.get(task_id).status != "queued":
            raise HookError("host.task_cancelled", "Another command ended the task.")

"""`hookctl serve` and `reload`."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from hookrun import supervisor
from hookrun.cli.application import app_keyword, app_option
from hookrun.cli.output import json_option, print_json, say
from hookrun.cli.shell import current_home, writing
from hookrun.supervisor import HookError, printable

_logger = logging.getLogger("hookrun.serve")


@click.command()
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="How much of the host's own log goes to stderr. Plugins' logs are in `hookctl logs`.",
)
@app_option()
def serve(log_level: str, app: str | None) -> None:
    """Own the home until stopped: take reports and commands, and retry deliveries when due.

    SIGTERM and SIGINT give accepted work `timeouts.shutdown` to finish. SIGHUP is `hookctl reload`.
    """
    handler = logging.StreamHandler()
    # The systemd journal stamps each line itself.
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler.setFormatter(_OneLine(f"{stamp}%(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("hookrun").setLevel(log_level.upper())
    asyncio.run(_serve(current_home(), app_keyword(app)))


async def _serve(home: Path, application: dict[str, Any]) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with supervisor.Supervisor(home, listen=True, **application) as host:
        _logger.info("Serving %s as process %d.", home, os.getpid())
        _tell_systemd(b"READY=1")
        while await signals.get() == signal.SIGHUP:
            try:
                await host.reload()
            except HookError as error:
                _logger.error("The settings stay as they were: %s", error)
        _logger.info("Stopping.")
        _tell_systemd(b"STOPPING=1")


def _tell_systemd(state: bytes) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state, f"\0{address[1:]}" if address[0] == "@" else address)


class _OneLine(logging.Formatter):
    """A file's name or a plugin's message cannot forge a record or reach the terminal raw."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@click.command()
@json_option
def reload(as_json: bool) -> None:
    """Have the owner read hookrun.toml again. A file with an error changes nothing.

    The tables timeouts, plugins and ingest take effect at once, and the others at a restart.
    """
    with writing() as host:
        reloaded = host.reload()
    if as_json:
        print_json(reloaded)
        return
    say(f"Applied: {', '.join(reloaded.applied) or 'no change'}.")
    if reloaded.needs_restart:
        say(f"Restart to apply: {', '.join(reloaded.needs_restart)}.")

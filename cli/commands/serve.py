"""`hookctl serve`."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import suppress

import click

from hookrun.cli.shell import current_home
from hookrun.protocol.errors import HookError
from hookrun.protocol.text import printable
from hookrun.supervisor import Supervisor
from hookrun.supervisor.home import Home

_logger = logging.getLogger("hookrun.serve")


@click.command()
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="How much of the host's own log goes to stderr. Plugins' logs are in `hookctl logs`.",
)
def serve(log_level: str) -> None:
    """Own the home until stopped: take reports and commands, and retry deliveries when due.

    SIGTERM and SIGINT give accepted work `timeouts.shutdown` to finish. SIGHUP is `hookctl reload`.
    """
    handler = logging.StreamHandler()
    # The systemd journal stamps each line itself.
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler.setFormatter(_OneLine(f"{stamp}%(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("hookrun").setLevel(log_level.upper())
    asyncio.run(_serve(current_home()))


async def _serve(home: Home) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with Supervisor(home.root, listen=True) as host:
        _logger.info("Serving %s as process %d.", home.root, os.getpid())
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

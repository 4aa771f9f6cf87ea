"""`hookctl serve` and `reload`."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import nullcontext, suppress
from pathlib import Path

import click

from hookrun import supervisor
from hookrun.cli.application import app_keyword, app_option
from hookrun.cli.console_server import Address, ConsoleServer, listening_address
from hookrun.cli.host_log import log_to_stderr
from hookrun.cli.output import json_option, print_json, say
from hookrun.cli.shell import current_home, writing
from hookrun.supervisor import HookError

_logger = logging.getLogger("hookrun.serve")


@click.command()
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    show_default=True,
    help="How much of the host's own log goes to stderr. Plugins' logs are in `hookctl logs`.",
)
@click.option(
    "--http",
    "address",
    metavar="HOST:PORT",
    type=listening_address,
    help="Serve the console, /healthz, /readyz and /metrics here, such as 127.0.0.1:8642. "
    "The token is $HOOKRUN_CONSOLE_TOKEN, or else in the home's console.token.",
)
@click.option(
    "--allow-host",
    "hosts",
    metavar="NAME",
    multiple=True,
    help="A name under which the console is reached, besides localhost and IP addresses.",
)
@app_option()
def serve(log_level: str, address: Address | None, hosts: tuple[str, ...], app: str | None) -> None:
    """Own the home until stopped: take reports and commands, and retry deliveries when due.

    SIGTERM and SIGINT give accepted work `timeouts.shutdown` to finish. SIGHUP is `hookctl reload`.
    """
    if hosts and not address:
        raise click.UsageError("--allow-host needs --http.")
    log_to_stderr(log_level)
    home = current_home()
    host = supervisor.Supervisor(home, listen=True, **app_keyword(app))
    asyncio.run(_serve(home, host, address and ConsoleServer(host, home, address, hosts)))


async def _serve(home: Path, host: "supervisor.Supervisor", console: ConsoleServer | None) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    # The console comes first and goes last, so that a slow start or stop fails no health check.
    async with console.running() if console else nullcontext(), host:
        if console:
            console.announce()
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


@click.command()
@json_option
def reload(as_json: bool) -> None:
    """Have the owner read hookrun.toml again. A file with an error changes nothing.

    The tables timeouts, plugins, ingest and libraries take effect at once, the others at a restart.
    """
    with writing() as host:
        reloaded = host.reload()
    if as_json:
        print_json(reloaded)
        return
    say(f"Applied: {', '.join(reloaded.applied) or 'no change'}.")
    if reloaded.needs_restart:
        say(f"Restart to apply: {', '.join(reloaded.needs_restart)}.")

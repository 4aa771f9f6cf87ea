"""hookctl's entry point. A command's module loads only when that command runs."""

import click

from hookrun.cli.children import keep_exit_statuses
from hookrun.cli.lazy import LazyGroup

# Name: the module in `commands` that defines a click command of that name, and its help.
COMMANDS = {
    "demo": ("demo", "Show plugins at work, a kill and a crash, offline."),
    "get": ("get", "Download a URL, with every hook on the way."),
    "create": ("create", "Record a task, after the beforeCreate hooks."),
    "finalize": ("finalize", "Move a finished download to its final place."),
    "fail": ("fail", "End a task in error."),
    "ingest": ("ingest", "Take finished downloads from aria2 and others."),
    "call": ("call", "Run a plugin's command."),
    "install": ("install", "Install or upgrade a plugin."),
    "plugins": ("plugins", "List, configure and control the installed plugins."),
    "init": ("init", "Write a new plugin."),
    "try": ("trying", "Run a hook or command on sample input, changing nothing."),
    "dev": ("dev", "Run a plugin in a scratch home, reloading it on each save."),
    "check": ("check", "Report every problem of a plugin's folder or archive."),
    "pack": ("pack", "Make a .moext archive of a plugin's folder."),
    "serve": ("serve", "Own the home until stopped, and retry what is due."),
    "reload": ("reload", "Have the owner read its settings again."),
    "status": ("status", "Show the owner, workers, confinement and deliveries."),
    "tasks": ("tasks", "List, show, cancel and remove tasks."),
    "deliveries": ("deliveries", "List, drain and replay deliveries."),
    "journal": ("journal", "List file commits, and explain a quarantine."),
    "recover": ("recover", "Finish interrupted work, or settle a quarantine."),
    "doctor": ("doctor", "Say what finalize can promise in a folder."),
    "logs": ("logs", "Show what plugins have logged."),
    "metrics": ("metrics", "Print figures for Prometheus."),
    "completion": ("completion", "Print a shell's completion script."),
    "drill": ("drill", "Crash a real supervisor on purpose, and check the promises."),
}


@click.group(cls=LazyGroup, package="hookrun.cli.commands", table=COMMANDS)
@click.option(
    "--home",
    envvar="HOOKCTL_HOME",
    metavar="DIR",
    help="The folder of plugins, database and logs.  [default: $HOOKCTL_HOME, else the user's"
    " data folder]",
)
@click.version_option(package_name="hookrun", prog_name="hookctl")
@click.pass_context
def main(context: click.Context, home: str | None) -> None:
    """Run untrusted JavaScript plugins beside a downloader."""
    keep_exit_statuses()
    context.obj = home

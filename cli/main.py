"""hookctl's entry point. A command's module loads only when that command runs."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

from hookrun.cli.environment import keep_exit_statuses

# Name: the module that defines a click command of that name, and its help.
_Table = Mapping[str, tuple[str, str]]

_TO_BEGIN = {
    "demo": ("demo.story", "Show a shop's plugins, a download, a kill and a crash, offline."),
    "completion": ("main", "Print a shell's completion script."),
}
_FOR_AUTHORS = {
    "init": ("commands.packages", "Write a new plugin."),
    "try": ("commands.trials", "Run a hook, event or command on sample input."),
    "dev": ("commands.trials", "Run a plugin in a scratch home, reloading it on each save."),
    "check": ("commands.packages", "Report every problem of a plugin's folder or archive."),
    "pack": ("commands.packages", "Make a .moext archive of a plugin's folder."),
    "types": ("commands.packages", "Print an application's TypeScript declarations."),
}
_FOR_PLUGINS = {
    "install": ("commands.install", "Install or upgrade a plugin."),
    "plugins": ("commands.plugins", "List, configure and control the installed plugins."),
    "call": ("commands.plugins", "Run a plugin's command."),
    "logs": ("commands.logs", "Show what plugins have logged."),
    "deliveries": ("commands.deliveries", "List, drain, replay and discard deliveries."),
    "tenants": ("commands.tenants", "List, limit and remove an application's tenants."),
}
_FOR_DOWNLOADS = {
    "ingest": ("main", "Take finished downloads from aria2 and others."),
    "get": ("commands.get", "Download a URL, with every hook on the way."),
    "create": ("commands.lifecycle", "Record a task, after the beforeCreate hooks."),
    "finalize": ("commands.lifecycle", "Move a finished download to its final place."),
    "import": ("ingest.importing", "Apply the plugins to files that are already on disk."),
    "undo": ("commands.lifecycle", "Take a finalize back."),
    "fail": ("commands.lifecycle", "End a task in error."),
    "tasks": ("commands.tasks", "List, show, cancel and remove tasks."),
    "journal": ("commands.journal", "List file commits, and explain a quarantine."),
    "doctor": ("commands.doctor", "Say what finalize can promise in a folder."),
}
_FOR_OPERATORS = {
    "serve": ("commands.serve", "Own the home until stopped, and retry what is due."),
    "reload": ("commands.serve", "Have the owner read its settings again."),
    "status": ("commands.status", "Show the owner, workers, confinement and deliveries."),
    "metrics": ("commands.status", "Print figures for Prometheus."),
    "recover": ("commands.recover", "Finish interrupted work, or settle a quarantine."),
    "backup": ("commands.backups", "Write the whole home to one file."),
    "restore": ("commands.backups", "Fill an empty home from a backup."),
    "migrate": ("commands.migrate", "Make or upgrade a cluster's schema in PostgreSQL."),
    "drill": ("main", "Crash a real supervisor on purpose, and check the promises."),
}
_SECTIONS = {
    "To begin": _TO_BEGIN,
    "For whoever writes a plugin": _FOR_AUTHORS,
    "For whoever runs plugins": _FOR_PLUGINS,
    "For whoever runs a downloader": _FOR_DOWNLOADS,
    "For whoever looks after a home": _FOR_OPERATORS,
}
_OF_A_TENANT = ("install", "plugins", "call", "deliveries", "logs", "tenants")
_INGEST = {
    "setup": ("ingest.setup", "Print the lines to paste into a downloader's configuration."),
    "aria2": ("ingest.adapters", "Report a download of aria2."),
    "transmission": ("ingest.adapters", "Report a torrent of Transmission."),
    "qbittorrent": ("ingest.adapters", "Report a torrent of qBittorrent."),
    "yt-dlp": ("ingest.adapters", "Report a download of yt-dlp."),
    "list": ("ingest.reports", "List the reports, and what became of each."),
    "drain": ("ingest.reports", "Work through the reports that are waiting."),
    "retry": ("ingest.reports", "Try failed reports again."),
    "dismiss": ("ingest.reports", "Stop counting failed reports."),
}
_DRILLS = {
    "finalize": ("drills.finalize", "Kill a supervisor at every step of moving a download."),
    "delivery": ("drills.delivery", "Kill a supervisor at every step of a delivery."),
    "install": (
        "drills.install",
        "Kill a supervisor at every step of install, upgrade and uninstall.",
    ),
    "worker": ("drills.worker", "Run plugins that spin, crash and flood, beside one that behaves."),
    "all": ("drills.all", "Run those four drills."),
    "cluster": ("drills.cluster", "Race, kill and freeze several nodes on your PostgreSQL."),
}


class LazyGroup(click.Group):
    """Imports nothing until a command is chosen, and turns errors into exits."""

    def __init__(self, *args: Any, sections: Mapping[str, _Table], **options: Any) -> None:
        options.setdefault("context_settings", {"help_option_names": ["-h", "--help"]})
        super().__init__(*args, **options)
        self._sections = sections
        self._table = {name: row for table in sections.values() for name, row in table.items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._table:
            return None
        module = import_module(f"hookrun.cli.{self._table[cmd_name][0]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._table))
        for heading, table in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), row[1]) for name, row in table.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            from hookrun.protocol.errors import HookError, as_shortage

            failure = as_shortage(error) or error
            if not isinstance(failure, HookError):
                raise
            from hookrun.cli.output import print_error

            ctx.exit(print_error(failure))


@click.group(cls=LazyGroup, sections=_SECTIONS)
@click.option(
    "--home",
    envvar="HOOKCTL_HOME",
    metavar="DIR",
    help="The folder of plugins, database and logs.  [default: $HOOKCTL_HOME, else the user's"
    " data folder]",
)
@click.option(
    "--tenant",
    metavar="NAME",
    help=f"Act for this tenant of the application, in {', '.join(_OF_A_TENANT)}.",
)
@click.version_option(package_name="hookrun", prog_name="hookctl")
@click.pass_context
def main(context: click.Context, home: str | None, tenant: str | None) -> None:
    """Run untrusted JavaScript plugins, for an application or beside a downloader."""
    if tenant is not None and context.invoked_subcommand not in _OF_A_TENANT:
        raise click.UsageError(
            f"{context.invoked_subcommand} is not a tenant's command, so it takes no --tenant."
            f" These are: {', '.join(_OF_A_TENANT)}."
        )
    keep_exit_statuses()
    context.obj = home


@click.group(cls=LazyGroup, sections={"Commands": _INGEST})
def ingest() -> None:
    """Take finished downloads from a downloader.

    A report is on disk before anything else happens, and the exit status is 0 from then on.
    Reporting the same download again changes nothing.
    """


@click.group(cls=LazyGroup, sections={"Commands": _DRILLS})
def drill() -> None:
    """Crash a real supervisor on purpose, in a scratch folder, and check the promises."""


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes SHELL complete hookctl's commands and options.

    Add to the shell's start-up file, for example: eval "$(hookctl completion bash)"
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "hookctl", "_HOOKCTL_COMPLETE").source())

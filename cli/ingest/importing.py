"""`hookctl import`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, get_args

import click

from hookrun.cli.outcomes import print_outcomes
from hookrun.cli.output import (
    json_option,
    print_json,
    print_warnings,
    progress_bar,
    say,
)
from hookrun.cli.shell import writing
from hookrun.supervisor import BlockingClient, FinalizeMode, HookError, Imported, TaskType

_NAME_WIDTH: Final = 30
# These would befall every other path too, each after its own wait.
_OF_THE_HOME: Final = {
    *("host.home_locked", "host.home_unusable", "host.home_too_new", "host.home_outdated"),
    *("host.invalid_settings", "host.packages_need_recovery"),
}


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("-n", "--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option(
    "--mode",
    type=click.Choice(get_args(FinalizeMode)),
    default="link",
    show_default=True,
    help="link and copy keep PATH, for seeding. link copies where no hard link can be made.",
)
@click.option(
    "--save-dir",
    metavar="DIR",
    help="Where plugins put what goes to no library.  [default: the ingest save_dir that holds"
    " PATH, else PATH's own folder]",
)
@click.option("--category", help="A label that plugins can read.")
@click.option(
    "--type", type=click.Choice(get_args(TaskType)), help="Selects the plugins.  [default: http]"
)
@json_option
def import_(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Apply the installed plugins to what is on disk, and print where each file goes and why.

    Each PATH is one download, a file or a folder. A save_dir or a watched folder of the ingest
    settings stands for its entries. What is in its place already is skipped, and a PATH that fails
    does not stop the others.
    """
    dry_run, results, fates = options["dry_run"], [], Counter[str]()
    # As an owner that only repairs, it takes up no unfinished work and delivers nothing.
    with writing("repair" if dry_run else "tasks") as host:
        downloads = list(_downloads(paths, host.settings()))
        for number, path in enumerate(downloads, 1):
            try:
                imported = _import_one(host, path, f"{number}/{len(downloads)}", options)
            except HookError as error:
                if error.code in _OF_THE_HOME:
                    raise
                results.append(Imported(source=path).to_dict() | {"error": error.to_dict()})
                if not as_json:
                    say(f"error: {path}: {error}")
                continue
            results.append(imported.to_dict() | {"error": None})
            fates.update(file.outcome for file in imported.files)
            if not as_json:
                print_outcomes(imported.files)
                print_warnings(imported.warnings)
        failures = sum(each["error"] is not None for each in results)
        if as_json:
            print_json(results)
        else:
            say(_summary(fates, failures, dry_run))
            if not any("beforeFinalize" in plugin.hooks for plugin in host.plugins.list()):
                say("No plugin places files yet. Install hookrun.library or hookrun.sort.")
    click.get_current_context().exit(1 if failures else 0)


def _downloads(paths: tuple[str, ...], settings: dict[str, Any]) -> Iterator[str]:
    holders = _resolved(
        folder
        for table in settings["ingest"].values()
        for folder in (table["save_dir"], *table.get("folders", ()))
    )
    libraries = _resolved(library["path"] for library in settings["libraries"].values())
    ours = {place for it in holders | libraries for place in (it, *it.parents)}
    for path in map(os.path.expanduser, paths):
        entries = [path]
        # Importing it says what is wrong with a folder that cannot be listed.
        with suppress(OSError):
            if _resolved([path]) & holders:
                names = sorted(name for name in os.listdir(path) if not name.startswith("."))
                entries = [os.path.join(path, name) for name in names]
                entries = [entry for entry in entries if not _resolved([entry]) & ours]
        yield from entries


def _resolved(paths: Iterable[str | None]) -> set[Path]:
    return {Path(os.path.realpath(path)) for path in paths if path}


def _import_one(host: BlockingClient, path: str, count: str, options: dict[str, Any]) -> Imported:
    title = f"{count} {os.path.basename(path.rstrip('/'))[:_NAME_WIDTH]}"
    with progress_bar(title) as show:
        return host.import_path(
            path,
            progress=lambda now: show(f"{title}: {now.stage}", now.done_bytes, now.total_bytes),
            **options,
        )


def _summary(fates: Counter[str], failures: int, dry_run: bool) -> str:
    counts = {
        "To be placed" if dry_run else "Placed": fates["placed"],
        "Already there": fates["present"],
        "Left where they are": fates["in_place"] + fates["left_out"] + fates["partial"],
    }
    said = [f"{words}: {count}." for words, count in counts.items()]
    said += [f"Paths that failed: {failures}."] if failures else []
    return " ".join(["A dry run: nothing was changed."] * dry_run + said)

"""What became of each file, a line for each."""

import os
from collections.abc import Iterable
from typing import Final

import click

from hookrun.supervisor import FileOutcome, printable

_WORDS: Final = {
    "placed": "{source} -> {target}",
    "present": "{source} is already at {target}",
    "in_place": "{source} stays where it is",
    "left_out": "{source} is left out",
    "partial": "{source} is left out, as it is unfinished",
    "unused": "{source} is not used",
    "removed": "{source} is removed",
    "returned": "{source} -> {target}",
    "restored": "{target} is restored",
}


def print_outcomes(outcomes: Iterable[FileOutcome]) -> None:
    """Several files come under their folder's name, since releases have long ones."""
    files, folder, indent = list(outcomes), "", ""
    if len(files) > 1:
        common = os.path.commonpath([os.path.dirname(each.source) for each in files])
        folder, indent = os.path.join(common, ""), "  "
        click.echo(printable(folder))
    for each in files:
        source = each.source.removeprefix(folder)
        if each.unpacked:
            source = f"{os.path.basename(each.name)} from {source}"
        line = indent + _WORDS[each.outcome].format(source=source, target=each.target)
        if each.replaced:
            line += f", replacing {each.replaced}"
        if why := ": ".join(filter(None, (each.plugin_id, each.rule))):
            line += f"  ({why})"
        elif each.outcome in ("placed", "present", "in_place"):
            line += "  (no rule matched)"
        click.echo(printable(line))

"""A trial, and a guest's error, worded for the plugin's author."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, get_args

from hookrun.cli.authoring.trial import Trial
from hookrun.cli.output import print_error, print_line, say
from hookrun.protocol.dto import PreHook
from hookrun.protocol.errors import HookError
from hookrun.protocol.logs import LogEntry
from hookrun.protocol.manifest.parse import load_manifest
from hookrun.supervisor.plugins.folder import read_folder, read_manifest

_BODY_CHARACTERS: Final = 1000
# Of a minified bundle's one line, this much is shown on either side of the place.
_EXCERPT_CHARACTERS: Final = 60


def print_trial(trial: Trial) -> None:
    """Raises the trial's failure, after printing what led up to it."""
    rows = list(_rows(trial))
    for label, text in rows:
        print_line(f"{label:<11} {text}")
    if trial.error:
        raise trial.error.as_exception(trial.plugin_id)
    if trial.entry in get_args(PreHook) and not trial.effects:
        advice = "Only ctx.update({...}) makes a change: what a hook returns is ignored."
        print_line(f"{trial.entry} ran, and changed nothing. {advice}")
    elif not rows:
        print_line(f"{trial.entry} ran, and changed nothing.")


def print_failure(error: HookError, source: str) -> int:
    """The error, its stack, and the line where it arose. Returns the exit status."""
    status = print_error(error)
    for line in _excerpt(Path(source), error.details.get("stack", "")):
        say(line)
    return status


def log_line(entry: LogEntry) -> str:
    return f"{entry.message} {_json(entry.fields)}" if entry.fields else entry.message


def _rows(trial: Trial) -> Iterator[tuple[str, str]]:
    for entry in trial.logs:
        yield f"log.{entry.level}", log_line(entry)
    for request in trial.requests:
        answer = request.status or "no mock: add --http PATTERN ANSWER"
        yield "request", f"{request.method} {request.url} -> {answer}"
        if body := request.body:
            yield "", body if len(body) <= _BODY_CHARACTERS else f"{body[:_BODY_CHARACTERS]}..."
    for notification in trial.notifications:
        yield "notify", f"{notification.title}: {notification.body}"
    for name, value in trial.effects.items():
        yield name, value if isinstance(value, str) else _json(value)
    if trial.result is not None:
        yield "result", _json(trial.result)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _excerpt(folder: Path, stack: str) -> Iterator[str]:
    """A guest writes its own stack, so only the manifest is trusted to name a file."""
    try:
        data = read_manifest(folder)
        manifest = load_manifest(data)
        bundle = read_folder(folder, data, manifest).get(manifest.main, b"")
    except HookError:
        return
    place = re.search(rf"{re.escape(manifest.main)}:(\d{{1,9}})(?::(\d{{1,9}}))?", stack)
    lines = bundle.decode("utf-8-sig", "replace").split("\n")
    if place and 0 < (number := int(place[1])) <= len(lines):
        text, column = lines[number - 1].rstrip().replace("\t", " "), max(int(place[2] or 1), 1) - 1
        start = max(column - _EXCERPT_CHARACTERS, 0)
        yield f"{number:>6} | {text[start : column + _EXCERPT_CHARACTERS]}"
        if place[2]:
            yield f"{'':>6} | {' ' * (column - start)}^"

"""A trial, and a guest's error, worded for the plugin's author."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from hookrun.cli.output import print_error, print_line, say
from hookrun.supervisor import HookError, LogEntry
from hookrun.supervisor.testing import Trial, source_excerpt

_BODY_CHARACTERS: Final = 1000


def print_trial(trial: Trial) -> None:
    """Raises the trial's failure, after printing what led up to it."""
    rows = list(_rows(trial))
    for label, text in rows:
        print_line(f"{label:<11} {text}")
    if trial.error:
        raise trial.error.as_exception(trial.plugin_id)
    if trial.entry in ("beforeCreate", "beforeFinalize") and not trial.effects:
        advice = "Only ctx.update({...}) makes a change: what a hook returns is ignored."
        print_line(f"{trial.entry} ran, and changed nothing. {advice}")
    elif not rows:
        print_line(f"{trial.entry} ran, and changed nothing.")


def print_failure(error: HookError, source: str) -> int:
    """The error, its stack, and the line where it arose. Returns the exit status."""
    status = print_error(error)
    for line in source_excerpt(Path(source), error.details.get("stack", "")):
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
    for call in trial.calls:
        yield "mock" if call.mocked else "call", f"api.{call.name}({_json(call.args)[1:-1]})"
    for notification in trial.notifications:
        yield "notify", f"{notification.title}: {notification.body}"
    for name, value in trial.effects.items():
        yield name, value if isinstance(value, str) else _json(value)
    if trial.result is not None:
        yield "result", _json(trial.result)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

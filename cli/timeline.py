"""A task's history, worded for a person."""

from datetime import datetime
from typing import Any, NamedTuple

import click

from hookrun.cli.outcomes import print_outcomes
from hookrun.cli.output import local_time, print_fields, print_table, print_warnings
from hookrun.supervisor import (
    Delivery,
    FileOutcome,
    HookError,
    JournalEntry,
    Step,
    Task,
    Timeline,
    mask_text,
)


class _Row(NamedTuple):
    at: int
    event: str
    plugin: str | None
    outcome: str
    took: str | None
    detail: str


def shown_source(task: Task) -> str | None:
    """With credentials masked, as this output gets pasted into bug reports."""
    return None if task.source_url.startswith("urn:hookrun:") else mask_text(task.source_url)


def print_timeline(task: Timeline, outcomes: list[FileOutcome]) -> None:
    from rich.filesize import decimal

    files = f" in {task.file_count} files" if task.file_count > 1 else ""
    print_fields(
        {
            "task": task.id,
            "status": task.status,
            "error": task.error
            and _blamed(task.error.plugin_id, task.error.message, task.error.code),
            "type": task.type,
            "category": task.category,
            "source": shown_source(task),
            "folder": task.save_dir,
            "file": task.file_path,
            "size": f"{decimal(task.total_bytes)}{files}" if task.file_count else None,
            "created": local_time(task.created_at),
            "finished": local_time(task.finished_at),
        }
    )
    rows = [*map(_step, task.steps), *map(_move, task.journal), *map(_delivery, task.deliveries)]
    if rows:
        click.echo()
        rows.sort(key=lambda row: row.at)
        print_table(
            ["Time", "Event", "Plugin", "Outcome", "Took", "Detail"],
            [(_time_of_day(row.at), *row[1:]) for row in rows],
        )
    if outcomes:
        click.echo()
        print_outcomes(outcomes)
    print_warnings(task.warnings)


def _step(step: Step) -> _Row:
    if step.why_skipped:
        detail = step.why_skipped
    elif step.error_code:
        detail = _blamed(None, step.error_message or "", step.error_code)
    else:
        detail = "; ".join(f"{name}: {_listed(value)}" for name, value in step.effects.items())
    plugin = f"{step.plugin_id} ({step.role})" if step.role else step.plugin_id
    return _Row(step.at, step.entry, plugin, step.outcome, _took(step.duration_ms), detail)


def _move(entry: JournalEntry) -> _Row:
    same = entry.source == entry.target
    remarks = [
        f"{entry.route}: {entry.source if same else f'{entry.source} -> {entry.target}'}",
        "finished by recovery" if entry.recovered else None,
        entry.problem,
    ]
    ended = entry.state not in ("open", "quarantined")
    took = _took(entry.updated_at - entry.created_at) if ended else None
    detail = "; ".join(filter(None, remarks))
    return _Row(entry.created_at, "file", entry.replacement_owner, entry.state, took, detail)


def _delivery(delivery: Delivery) -> _Row:
    error = None if delivery.status == "delivered" else delivery.last_error
    retry_at = delivery.next_attempt_at if delivery.status == "pending" else None
    remarks = [
        f"{delivery.hook} {delivery.id}",
        f"attempts: {delivery.attempts}",
        delivery.reason,
        _blamed(None, error.message, error.code) if error else None,
        f"next at {local_time(retry_at)}" if retry_at else None,
    ]
    detail = "; ".join(filter(None, remarks))
    at = delivery.finished_at or retry_at or delivery.created_at
    return _Row(at, "delivery", delivery.plugin_id, delivery.status, None, detail)


def _blamed(plugin_id: str | None, message: str, code: str) -> str:
    return mask_text(str(HookError(code, message, plugin_id=plugin_id))).lstrip()


def _listed(value: Any) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)


def _took(ms: float | None) -> str | None:
    if ms is None:
        return None
    return f"{ms:.1f} ms" if ms < 1000 else f"{ms / 1000:.1f} s"


def _time_of_day(unix_ms: int) -> str:
    return f"{datetime.fromtimestamp(unix_ms // 1000):%T}.{unix_ms % 1000:03}"

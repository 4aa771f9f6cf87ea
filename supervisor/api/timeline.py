"""Gathers a task's history from the tables that each hold a part of it."""

from msgspec.structs import asdict

from hookrun.journal.finalize.entries import entry_of
from hookrun.journal.store.delivery_reports import DeliveryFilter, list_deliveries
from hookrun.journal.store.finalize import list_rows
from hookrun.journal.store.invocations import list_invocations
from hookrun.journal.store.tasks import list_steps, require_task
from hookrun.journal.writer.operation import Database
from hookrun.protocol.invocations import InvocationRecord
from hookrun.protocol.timeline import Step, Timeline


def gather_timeline(db: Database, task_id: str) -> Timeline:
    task, steps = require_task(db, task_id), list_steps(db, task_id)
    # Post-hooks, nested commands and a chain that is running or died have only their records.
    known = {step.invocation_id for step in steps}
    records = list_invocations(db, task_id=task_id, limit=-1)
    steps += [_step(record) for record in records if record.id not in known]
    return Timeline(
        **asdict(task),
        steps=sorted(steps, key=lambda step: step.at),
        journal=[entry_of(row) for row in list_rows(db, finished=True, task_id=task_id)],
        deliveries=list_deliveries(db, DeliveryFilter(task_id=task_id), after=None, limit=-1),
    )


def _step(record: InvocationRecord) -> Step:
    return Step(
        at=record.started_at,
        entry=record.entry,
        plugin_id=record.plugin_id,
        role=record.role,
        outcome=record.outcome,
        invocation_id=record.id,
        duration_ms=None if record.outcome in ("running", "interrupted") else record.duration_ms,
        error_code=record.error_code,
    )

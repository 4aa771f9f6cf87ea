"""The record of one hook or command call. It never holds a payload."""

from typing import Final, Literal

from hookrun.protocol.records import Record

# `interrupted` is a call that was running when its host died.
Outcome = Literal["running", "ok", "failed", "skipped", "cancelled", "interrupted"]
ACTIVITY_HOURS: Final = 7 * 24


class InvocationRecord(Record, frozen=True, kw_only=True):
    id: str
    plugin_id: str
    version: str
    # A hook's name or a command's id.
    entry: str
    role: str | None
    task_id: str | None
    # The plugin whose `commands.execute` this is, and how many calls deep.
    caller: str | None
    depth: int
    started_at: int
    outcome: Outcome
    error_code: str | None
    # Waiting for the lane, of which `activation_ms` went on starting the worker.
    queue_ms: float
    activation_ms: float
    run_ms: float
    duration_ms: float
    patches: int
    metadata_ops: int
    args_bytes: int
    result_bytes: int


class Activity(Record, frozen=True, kw_only=True):
    """The calls that ended in the hour from `at`. They are counted as in `Usage`."""

    at: int
    calls: int
    failures: int

"""What happened to one task, as the public API returns it."""

from typing import Any, Final, Literal

from hookrun.protocol.deliveries import Delivery
from hookrun.protocol.finalize import JournalEntry
from hookrun.protocol.invocations import Outcome
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Task

# Why a plugin that declares a hook was not asked.
SkipReason = Literal[
    "disabled",
    "quarantined",
    "permission_revoked",
    "not_http",
    "task_type",
    "hosts",
    "breaker_open",
    "chain_ended",
    "policy_changed",
]
_WHY_SKIPPED: Final[dict[SkipReason, str]] = {
    "disabled": "it is disabled",
    "quarantined": "it is quarantined",
    "permission_revoked": "a permission that it requires was revoked",
    "not_http": "beforeCreate is only for HTTP downloads",
    "task_type": "its activationEvents leave out this type of task",
    "hosts": "the URL matches none of its hosts",
    "breaker_open": "it kept failing, so its breaker was open",
    "chain_ended": "the chain ended before its turn",
    "policy_changed": "it was upgraded, disabled or removed just then",
}


class Step(Record, frozen=True, kw_only=True):
    """One plugin's turn at one hook, taken or not."""

    at: int
    # A hook's name, or the id of a command that a hook called.
    entry: str
    plugin_id: str
    role: str | None
    outcome: Outcome
    invocation_id: str | None = None
    duration_ms: float | None = None
    # What it changed. Credentials are masked, and headers and metadata are given by name.
    effects: dict[str, Any] = {}
    reason: SkipReason | None = None
    error_code: str | None = None
    error_message: str | None = None

    @property
    def why_skipped(self) -> str | None:
        """`reason`, in words."""
        return _WHY_SKIPPED[self.reason] if self.reason else None


class Timeline(Task, frozen=True, kw_only=True):
    """A task and its history. Each list is oldest first."""

    steps: list[Step]
    journal: list[JournalEntry]
    deliveries: list[Delivery]

"""The types that `hookrun.supervisor` exports: what an operation returns, raises or calls with."""

from hookrun.protocol.deliveries import (
    Delivery,
    DeliverySummary,
    Drained,
    Occurrence,
    Rejection,
    Replayed,
)
from hookrun.protocol.doctor import Diagnosis
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import Explanation, JournalEntry, Progress
from hookrun.protocol.inbox import InboxCounts, InboxReport
from hookrun.protocol.invocations import InvocationRecord
from hookrun.protocol.logs import LogEntry, VerboseMode
from hookrun.protocol.manifest.model import Problem
from hookrun.protocol.notifications import Notification
from hookrun.protocol.plugins import Installation, PackageRecovery, Packed, Plugin, Review
from hookrun.protocol.status import HomeStatus, Reloaded
from hookrun.protocol.tasks import Notice, Request, Task
from hookrun.protocol.timeline import Timeline

__all__ = [
    "Delivery",
    "DeliverySummary",
    "Diagnosis",
    "Drained",
    "Explanation",
    "HomeStatus",
    "HookError",
    "InboxCounts",
    "InboxReport",
    "Installation",
    "InvocationRecord",
    "JournalEntry",
    "LogEntry",
    "Notice",
    "Notification",
    "Occurrence",
    "PackageRecovery",
    "Packed",
    "Plugin",
    "Problem",
    "Progress",
    "Rejection",
    "Reloaded",
    "Replayed",
    "Request",
    "Review",
    "Task",
    "Timeline",
    "VerboseMode",
]

"""The types that `hookrun.supervisor` exports for annotations. Nested records are only read."""

from hookrun.protocol.deliveries import Delivery, Occurrence
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import JournalEntry, Progress
from hookrun.protocol.inbox import InboxReport
from hookrun.protocol.invocations import InvocationRecord
from hookrun.protocol.logs import LogEntry
from hookrun.protocol.notifications import Notification
from hookrun.protocol.plugins import Plugin, Review
from hookrun.protocol.status import HomeStatus
from hookrun.protocol.tasks import Notice, Request, Task
from hookrun.protocol.timeline import Timeline

__all__ = [
    "Delivery",
    "HomeStatus",
    "HookError",
    "InboxReport",
    "InvocationRecord",
    "JournalEntry",
    "LogEntry",
    "Notice",
    "Notification",
    "Occurrence",
    "Plugin",
    "Progress",
    "Request",
    "Review",
    "Task",
    "Timeline",
]

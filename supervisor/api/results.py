"""The types that `hookrun.supervisor` exports: what an operation takes, returns or calls with."""

from hookrun.protocol.calls.notify import Notification
from hookrun.protocol.codes import Reason as DeliveryReason
from hookrun.protocol.confinement import Confinement
from hookrun.protocol.deliveries import (
    Delivery,
    DeliveryHook,
    DeliveryStatus,
    DeliverySummary,
    Drained,
    Emitted,
    Occurrence,
    Rejection,
    Replayed,
)
from hookrun.protocol.dto import TaskType
from hookrun.protocol.finalize import Explanation, JournalEntry, Progress, RecoveryAction
from hookrun.protocol.inbox import Downloader, InboxCounts, InboxReport, ReportState
from hookrun.protocol.invocations import InvocationRecord
from hookrun.protocol.logs import LogEntry, VerboseMode
from hookrun.protocol.manifest.model import Problem
from hookrun.protocol.messages import LogLevel
from hookrun.protocol.plugins import Installation, PackageRecovery, Packed, Plugin, Review
from hookrun.protocol.status import Diagnosis, HomeStatus, Reloaded
from hookrun.protocol.tasks import FinalizeMode, Notice, Request, Task
from hookrun.protocol.tasks import Status as TaskStatus
from hookrun.protocol.tenants import Limits, TenantInfo, Usage
from hookrun.protocol.timeline import Step, Timeline

__all__ = [
    "Confinement",
    "Delivery",
    "DeliveryHook",
    "DeliveryReason",
    "DeliveryStatus",
    "DeliverySummary",
    "Diagnosis",
    "Downloader",
    "Drained",
    "Emitted",
    "Explanation",
    "FinalizeMode",
    "HomeStatus",
    "InboxCounts",
    "InboxReport",
    "Installation",
    "InvocationRecord",
    "JournalEntry",
    "Limits",
    "LogEntry",
    "LogLevel",
    "Notice",
    "Notification",
    "Occurrence",
    "PackageRecovery",
    "Packed",
    "Plugin",
    "Problem",
    "Progress",
    "RecoveryAction",
    "Rejection",
    "Reloaded",
    "Replayed",
    "ReportState",
    "Request",
    "Review",
    "Step",
    "Task",
    "TaskStatus",
    "TaskType",
    "TenantInfo",
    "Timeline",
    "Usage",
    "VerboseMode",
]

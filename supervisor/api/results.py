"""The types that `hookrun.supervisor` exports: what an operation takes, returns or calls with."""

from hookrun.protocol.calls.notify import Notification
from hookrun.protocol.codes import Reason as DeliveryReason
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
from hookrun.protocol.finalize import (
    Explanation,
    FileOutcome,
    JournalEntry,
    Preview,
    Progress,
    RecoveryAction,
)
from hookrun.protocol.forking import Confinement
from hookrun.protocol.inbox import Downloader, Imported, InboxCounts, InboxReport, ReportState
from hookrun.protocol.invocations import Activity, InvocationRecord
from hookrun.protocol.logs import LogEntry, VerboseMode
from hookrun.protocol.manifest.model import Problem
from hookrun.protocol.messages import LogLevel
from hookrun.protocol.plugins import Installation, PackageRecovery, Packed, Plugin, Review
from hookrun.protocol.status import Copied, Diagnosis, HomeStatus, NodeStatus, Reloaded
from hookrun.protocol.tasks import Concern, FinalizeMode, Notice, Request, Task
from hookrun.protocol.tasks import Status as TaskStatus
from hookrun.protocol.tenants import Limits, TenantInfo, Usage
from hookrun.protocol.timeline import Step, Timeline

__all__ = [
    "Activity",
    "Concern",
    "Confinement",
    "Copied",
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
    "FileOutcome",
    "FinalizeMode",
    "HomeStatus",
    "Imported",
    "InboxCounts",
    "InboxReport",
    "Installation",
    "InvocationRecord",
    "JournalEntry",
    "Limits",
    "LogEntry",
    "LogLevel",
    "NodeStatus",
    "Notice",
    "Notification",
    "Occurrence",
    "PackageRecovery",
    "Packed",
    "Plugin",
    "Preview",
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

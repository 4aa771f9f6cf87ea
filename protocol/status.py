"""What a home and its owner are doing, and what their machine can do."""

from hookrun.protocol.deliveries import DeliverySummary
from hookrun.protocol.finalize import VolumeReport
from hookrun.protocol.forking import Confinement
from hookrun.protocol.inbox import InboxCounts
from hookrun.protocol.media import FfmpegReport
from hookrun.protocol.plugins import Installation
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Notice


class WorkerStatus(Record, frozen=True, kw_only=True):
    plugin_id: str
    # waiting, activating, active, quiescing or faulted
    state: str
    pid: int | None
    # The hook, or other kind of entry, that is running now.
    running: str | None
    queued: int
    # None for the default tenant.
    tenant: str | None = None


class NodeStatus(Record, frozen=True, kw_only=True):
    # Its home's.
    id: str
    host: str
    pid: int
    version: str
    # False once it has expired. One that has closed is not listed.
    live: bool
    started_at: int
    seen_at: int


class HomeStatus(Record, frozen=True, kw_only=True):
    home: str
    owner_pid: int | None
    # None when no worker can be started; a warning says why.
    confinement: Confinement | None
    # Empty unless the owner itself answered.
    workers: list[WorkerStatus]
    # How many there are in each state.
    tasks: dict[str, int]
    journal: dict[str, int]
    inbox: InboxCounts
    deliveries: DeliverySummary
    unfinished_installs: list[Installation]
    warnings: list[Notice]
    # In a cluster: its database, with no password; this home's id; and all of its nodes.
    database: str | None = None
    node: str | None = None
    nodes: list[NodeStatus] = []
    # Events that applications have committed to its outbox, and no node has admitted yet.
    outbox: int = 0


class Copied(Record, frozen=True, kw_only=True):
    """What has been copied from a home into a cluster, and found the same there."""

    # By table.
    rows: dict[str, int]
    packages: int
    files: int
    # The secret key that every node must have. None if nothing is sealed, and any key will do.
    key_file: str | None
    # The id of the node whose home was made.
    node: str | None


class Reloaded(Record, frozen=True, kw_only=True):
    """The tables of the settings that have changed."""

    applied: list[str]
    needs_restart: list[str]


class Diagnosis(Record, frozen=True, kw_only=True):
    volume: VolumeReport
    # None when no worker can be started.
    confinement: Confinement | None
    ffmpeg: FfmpegReport
    # What stops work under the present settings, and what only weakens a promise.
    problems: list[Notice]
    warnings: list[Notice]

"""The finalize journal and volume reports, as the public API returns them."""

from typing import Literal

from hookrun.protocol.records import Record
from hookrun.protocol.tasks import FinalizeMode, Notice

ArtifactKind = Literal["file", "directory"]
Phase = Literal[
    "prepared",
    "target_staged",
    "source_preserved",
    "target_installed",
    "db_committed",
    "source_retired",
    "cleaned",
]
Route = Literal["in_place", "rename", "link", "link_tree", "copy", "replace", "files"]
# How a name is taken without replacing what is there.
InstallMethod = Literal["noreplace", "link", "placeholder"]
EntryState = Literal["open", "quarantined", "completed", "rolled_back", "resolved"]
RecoveryAction = Literal["resume", "retry", "roll_back", "resolve"]
Purpose = Literal["finalize", "rename", "undo"]
Slot = Literal["source", "target", "stage", "aside"]
FileFate = Literal[
    # Of a finalize. Only the first changes the disk.
    "placed",
    "present",
    "in_place",
    "left_out",
    "partial",
    "unused",
    # Of an undo.
    "removed",
    "returned",
    "restored",
]


class Progress(Record, frozen=True, kw_only=True):
    """One pass over the artifact. A finalize makes several, each counting from zero."""

    stage: Literal["hashing", "copying", "verifying"]
    done_bytes: int
    total_bytes: int


class JournalEntry(Record, frozen=True, kw_only=True):
    """One attempt to put a task's bytes in place. Once finished it is the audit record.

    The fields that default to None are unknown only when the stored plan is damaged.
    """

    id: str
    task_id: str
    state: EntryState
    phase: Phase
    # The task's transaction is done; at most cleanup remains.
    committed: bool
    source: str
    target: str
    problem: str | None
    recovered: bool
    created_at: int
    updated_at: int
    purpose: Purpose | None = None
    mode: FinalizeMode | None = None
    route: Route | None = None
    method: InstallMethod | None = None
    kind: ArtifactKind | None = None
    sha256: str | None = None
    replacement_owner: str | None = None
    contributors: list[str] = []
    promoted_bytes: int = 0
    discarded_bytes: int = 0
    compensated: bool = False


class FileOutcome(Record, frozen=True, kw_only=True):
    """What a finalize or an undo did with one file, or with a download that it handled whole."""

    id: int
    # As plugins knew it.
    name: str
    # Where it was. For a file that was unpacked, that is its archive.
    source: str
    unpacked: bool = False
    size: int
    outcome: FileFate
    target: str | None = None
    library: str | None = None
    plugin_id: str | None = None
    rule: str | None = None
    warning: str | None = None
    # The file that it superseded, and where that is kept for an undo.
    replaced: str | None = None
    replaced_kept_at: str | None = None


class Preview(Record, frozen=True, kw_only=True):
    """What a finalize would do now."""

    file_path: str
    files: list[FileOutcome]
    warnings: list[Notice]


class Place(Record, frozen=True, kw_only=True):
    role: Slot
    path: str
    holds: Literal["nothing", "original", "replacement", "other", "unknown"]


class Explanation(Record, frozen=True, kw_only=True):
    """Every place where an entry's bytes can be, and what is there now."""

    entry: JournalEntry
    places: list[Place]
    advice: str


class VolumeReport(Record, frozen=True, kw_only=True):
    path: str
    file_method: InstallMethod
    directory_method: InstallMethod
    hard_links: bool
    directory_sync: bool
    # Timestamps are reliable enough to stand in for rereading a file.
    reuses_digests: bool
    name_bytes: int
    case_sensitive: bool
    normalization_sensitive: bool
    # Settings without which finalize refuses this volume.
    needs: list[str]

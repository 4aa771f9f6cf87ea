"""Codes of the file commit and its journal."""

from enum import StrEnum


class FinalizeCode(StrEnum):
    PLAN_INVALID = "plugin.finalize.plan_invalid"
    TARGET_EXISTS = "plugin.finalize.target_exists"
    STAGING_INVALID = "plugin.finalize.staging_invalid"
    ARTIFACT_TOO_LARGE = "plugin.finalize.artifact_too_large"
    FILE_COMMIT_FAILED = "plugin.finalize.file_commit_failed"
    DB_COMMIT_FAILED = "plugin.finalize.db_commit_failed"
    QUARANTINED = "plugin.finalize.recovery_quarantined"
    INVALID_BASENAME = "plugin.fs.invalid_basename"
    RENAME_TARGET_EXISTS = "plugin.fs.rename_target_exists"
    SOURCE_MISSING = "host.source_missing"
    SOURCE_CHANGED = "host.source_changed"
    QUIESCE_FAILED = "host.quiesce_failed"
    VOLUME_UNSUPPORTED = "host.volume_unsupported"
    RECOVERY_PENDING = "host.recovery_pending"
    UNKNOWN_ENTRY = "host.unknown_journal_entry"
    # Warnings on a completed task.
    RENAME_IGNORED = "host.rename_ignored"
    REPLACEMENT_IGNORED = "host.replacement_ignored"

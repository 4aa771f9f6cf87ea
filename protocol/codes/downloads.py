"""The codes of finalizing downloads, and of downloaders' reports."""

from hookrun.protocol.codes.faults import CALLER, HOST, LASTING, PLUGIN, VERDICT, Code


class FinalizeCode(Code):
    """Finalizing a download."""

    # The download or its target cannot be used: it is a link or the home, for example.
    PLAN_INVALID = "plugin.finalize.plan_invalid", CALLER
    # The name is taken, and `finalize.on_collision` is `"fail"`.
    TARGET_EXISTS = "plugin.finalize.target_exists", CALLER
    # A plugin's output is gone, changed or of the wrong kind.
    STAGING_INVALID = "plugin.finalize.staging_invalid", PLUGIN, LASTING
    # The download has too many files, or too long a path inside it.
    ARTIFACT_TOO_LARGE = "plugin.finalize.artifact_too_large", CALLER
    # A file could not be put in place, as when the disk is full.
    FILE_COMMIT_FAILED = "plugin.finalize.file_commit_failed", HOST
    # The task's end could not be stored. It is retryable if its cause is.
    DB_COMMIT_FAILED = "plugin.finalize.db_commit_failed", HOST
    # A file is not what the journal recorded. `hookctl journal` says what to do.
    QUARANTINED = "plugin.finalize.recovery_quarantined", CALLER
    # `fs.task.rename` was given a name with a slash or a leading dot.
    INVALID_BASENAME = "plugin.fs.invalid_basename", PLUGIN, LASTING
    # `fs.task.rename` was given a name that is taken.
    RENAME_TARGET_EXISTS = "plugin.fs.rename_target_exists", PLUGIN, LASTING
    # Nothing is at the download's path.
    SOURCE_MISSING = "host.source_missing", CALLER
    # The download changed while it was being finalized.
    SOURCE_CHANGED = "host.source_changed", HOST
    # The application's `quiesce` raised, or ran out of time.
    QUIESCE_FAILED = "host.quiesce_failed", HOST
    # The volume needs the setting that `details` names.
    VOLUME_UNSUPPORTED = "host.volume_unsupported", CALLER
    # An earlier finalize of the same task or file is unfinished.
    RECOVERY_PENDING = "host.recovery_pending", HOST
    # No entry of the journal has that id.
    UNKNOWN_ENTRY = "host.unknown_journal_entry", CALLER
    # A library's folder is not there.
    LIBRARY_UNAVAILABLE = "host.library_unavailable", HOST
    # The finalize [cannot be undone](libraries.md#undo). `details["reason"]` says why.
    UNDO_REFUSED = "host.undo_refused", CALLER
    # The task is queued again, because its finalize was undone.
    UNDONE = "host.task_undone", CALLER
    # This warning is a plugin's remark on some of the task's files.
    FILE_WARNING = "host.file_warning", VERDICT
    # This warning says that a file or folder did not get its library's group or mode.
    ACCESS_NOT_SET = "host.access_not_set", HOST, LASTING
    # This warning says that the place which a plugin chose was not used.
    RENAME_IGNORED = "host.rename_ignored", PLUGIN, LASTING
    # This warning says that a plugin's output did not replace the download.
    REPLACEMENT_IGNORED = "host.replacement_ignored", PLUGIN, LASTING
    # This warning says why a file was copied and not linked.
    LINK_COPIED = "host.link_copied", HOST, LASTING


class IngestCode(Code):
    """Downloaders' reports."""

    # The file is not a report, or lacks a field.
    MALFORMED = "host.ingest.malformed_report", CALLER
    # A report in a shared inbox names a path outside the configured folders.
    OUTSIDE = "host.ingest.outside_folders", CALLER
    # A torrent's files cannot be told from their neighbours. Set `save_dir`.
    NEEDS_SAVE_DIR = "host.ingest.needs_save_dir", CALLER
    # The download has no folder of its own, or its folder is the save folder.
    NO_OWN_FOLDER = "host.ingest.no_own_folder", CALLER
    # The download is not there, or cannot be read.
    MISSING = "host.ingest.path_missing", CALLER
    # The save folder is not there. The report waits for it.
    SAVE_DIR_MISSING = "host.ingest.save_dir_missing", HOST
    # The report names no download, so it made no task.
    NOT_A_DOWNLOAD = "host.ingest.not_a_download", CALLER
    # The download was reported before, so it made no task.
    DUPLICATE = "host.ingest.duplicate", CALLER
    # No failed report has that id.
    UNKNOWN_REPORT = "host.ingest.unknown_report", CALLER
    # A report could not be written, or an inbox cannot be read.
    INBOX_UNUSABLE = "host.ingest.inbox_unusable", HOST, LASTING
    # This warning of `hookctl status` counts the reports that have failed.
    REPORTS_FAILED = "host.ingest.reports_failed", CALLER
    # This warning counts those that are held up.
    REPORTS_WAITING = "host.ingest.reports_waiting", HOST
    # This warning says that an inbox or a folder is not being watched.
    NOT_WATCHING = "host.ingest.not_watching", HOST

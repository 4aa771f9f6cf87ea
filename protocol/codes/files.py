"""Codes of `fs.storage`, `fs.task` and `ffmpeg`."""

from enum import StrEnum


class FileCode(StrEnum):
    NOT_FOUND = "plugin.fs.not_found"
    NOT_A_FILE = "plugin.fs.not_a_file"
    OVERWRITE_REQUIRED = "plugin.fs.overwrite_required"
    OUTSIDE_SANDBOX = "plugin.fs.path_outside_sandbox"
    PATH_TOO_LONG = "plugin.fs.path_too_long"
    TOO_MANY_READERS = "plugin.fs.too_many_readers"
    CHUNK_TOO_LARGE = "plugin.fs.chunk_too_large"
    OUTSIDE_HOOK = "plugin.fs.task.not_available_outside_hook"
    QUOTA_EXCEEDED = "plugin.storage.quota_exceeded"
    FAILED = "host.file_operation_failed"


class FfmpegCode(StrEnum):
    DESTINATION_DISALLOWED = "plugin.ffmpeg.destination_phase_disallowed"
    STAGING_QUOTA_EXCEEDED = "plugin.ffmpeg.staging_quota_exceeded"
    SPAWN_ERROR = "plugin.ffmpeg.spawn_error"
    EXIT_NONZERO = "plugin.ffmpeg.exit_nonzero"
    PROBE_TIMEOUT = "plugin.ffmpeg.probe_timeout"

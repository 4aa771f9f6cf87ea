"""Codes of the public API itself."""

from enum import StrEnum


class HostCode(StrEnum):
    INVALID_ARGUMENT = "host.invalid_argument"
    INVALID_SETTINGS = "host.invalid_settings"
    HOME_UNUSABLE = "host.home_unusable"
    NOT_RUNNING = "host.not_running"
    MISUSE = "host.misuse"
    CONNECTION_LOST = "host.connection_lost"
    TIMEOUT = "host.timeout"
    INTERNAL = "host.internal_error"
    UNKNOWN_PLUGIN = "host.unknown_plugin"
    UNKNOWN_TASK = "host.unknown_task"
    TASK_CONFLICT = "host.task_conflict"
    TASK_CANCELLED = "host.task_cancelled"
    TASK_INTERRUPTED = "host.task_interrupted"
    SOURCE_REFUSED = "host.source_refused"
    DOWNLOAD_FAILED = "host.download_failed"

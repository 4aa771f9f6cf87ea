"""Codes of downloaders' reports."""

from enum import StrEnum


class IngestCode(StrEnum):
    MALFORMED = "host.ingest.malformed_report"
    OUTSIDE = "host.ingest.outside_folders"
    NEEDS_SAVE_DIR = "host.ingest.needs_save_dir"
    NO_OWN_FOLDER = "host.ingest.no_own_folder"
    MISSING = "host.ingest.path_missing"
    NOT_A_DOWNLOAD = "host.ingest.not_a_download"
    DUPLICATE = "host.ingest.duplicate"
    UNKNOWN_REPORT = "host.ingest.unknown_report"
    INBOX_UNUSABLE = "host.ingest.inbox_unusable"
    REPORTS_FAILED = "host.ingest.reports_failed"

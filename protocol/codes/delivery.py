"""Codes of post-hook deliveries and queued commands."""

from enum import StrEnum


class PostCode(StrEnum):
    RETRYABLE = "plugin.post.retryable"
    PERMANENT = "plugin.post.permanent"
    ADMISSION_REJECTED = "plugin.post.admission_rejected"
    DEAD_LETTER = "plugin.post.dead_letter"
    UNKNOWN_DELIVERY = "host.unknown_delivery"
    NOT_REPLAYABLE = "host.not_replayable"


class Reason(StrEnum):
    """Why a delivery is a dead letter, or was never admitted."""

    ATTEMPTS_EXHAUSTED = "attempts_exhausted"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    DISABLED = "disabled"
    UNINSTALLED = "uninstalled"
    QUARANTINED = "quarantined"
    PERMISSION_REVOKED = "permission_revoked"
    IDENTITY_MISSING = "identity_missing"
    MALFORMED = "malformed"
    QUEUE_CAPACITY = "queue_capacity"

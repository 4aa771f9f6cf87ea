"""Codes of `storage`, `crypto` and `notify`."""

from enum import StrEnum


class KeyValueCode(StrEnum):
    QUOTA_EXCEEDED = "plugin.storage.quota_exceeded"
    CAS_MISMATCH = "plugin.storage.cas_mismatch"


class CryptoCode(StrEnum):
    DECRYPTION_FAILED = "host.decryption_failed"


class NotifyCode(StrEnum):
    NOTIFIER_FAILED = "host.notifier_failed"

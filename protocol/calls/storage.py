"""The plugin's durable key-value store.

    storage.get              StorageKey            -> Version + value, if the key exists
    storage.set              StorageKey + value    -> Version
    storage.compareAndSet    CompareAndSet + value -> Version
    storage.delete           StorageKey
    storage.keys             KeyPrefix             -> the list of keys, as the attachment

One value may fill the whole quota, which is more than a frame holds, so values travel as
attachments of compact UTF-8 JSON, and come back with `data_as="json"`. Their size is what the quota
counts. The guest SDK refuses a value that has no JSON form.
"""

from typing import Final

from hookrun.protocol import limits
from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import Count, Dto

# For the values together, and again for the keys together.
QUOTA_BYTES: Final = 5 * limits.MIB
QUOTA_KEYS: Final = 100_000


class StorageKey(Dto, frozen=True):
    key: str

    def __post_init__(self) -> None:
        check_text("key", self.key)


class CompareAndSet(StorageKey, frozen=True):
    # 0 means that the key must not exist.
    expected_version: Count


class KeyPrefix(Dto, frozen=True):
    prefix: str = ""


class Version(Dto, frozen=True):
    """0 for a missing key, 1 after its first write, and one more after each later write."""

    version: int

"""Inclusive limits on what crosses the worker boundary. Sizes are UTF-8 bytes."""

from typing import Final

KIB: Final = 1024
MIB: Final = 1024 * KIB

MESSAGE_BYTES: Final = 2 * MIB
# An application's value: by default, and the most that a hook may allow.
VALUE_BYTES: Final = 2 * MIB
LARGEST_VALUE_BYTES: Final = 16 * MIB
STRING_BYTES: Final = 64 * KIB
PATH_BYTES: Final = 32 * KIB
ID_BYTES: Final = 128

URLS: Final = 128
URL_BYTES: Final = 16 * KIB

HEADERS: Final = 256
HEADER_NAME_BYTES: Final = 256
HEADER_VALUE_BYTES: Final = 16 * KIB
HEADER_TOTAL_BYTES: Final = 256 * KIB

JSON_DEPTH: Final = 16
JSON_KEYS: Final = 1024
JSON_ITEMS: Final = 1024
SAFE_INTEGER: Final = 2**53 - 1

METADATA_ENTRIES: Final = 1024
METADATA_KEY_BYTES: Final = 128
METADATA_VALUE_BYTES: Final = 256 * KIB
METADATA_SNAPSHOT_BYTES: Final = MIB

ERROR_CODE_BYTES: Final = 128
ERROR_MESSAGE_BYTES: Final = 16 * KIB

PATCHES: Final = 1024
# The files of a download that are placed, or taken back, one by one.
PLAN_FILES: Final = 100_000
REQUEST_CONNECTIONS: Final = 128
PATCH_CONNECTIONS: Final = 16

CALLS_IN_FLIGHT: Final = 64
COMMAND_BYTES: Final = 256 * KIB
# Base64 makes a full chunk 1 MiB, which leaves room for the rest of the last message.
CHUNK_BYTES: Final = 768 * KIB
ATTACHMENT_BYTES: Final = 64 * MIB

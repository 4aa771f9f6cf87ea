"""The `files` and `ffmpeg` tables."""

from typing import Annotated

from msgspec import Meta

from hookrun.protocol.limits import MIB
from hookrun.supervisor.settings.table import AbsolutePath, Table

_Quota = Annotated[int, Meta(ge=0, le=2**50)]


class FileSettings(Table, frozen=True, kw_only=True):
    # The size of its `fs.storage`. Files and folders count in whole 4 KiB blocks.
    storage_bytes: _Quota = 256 * MIB
    # What ffmpeg may write for it in one `beforeFinalize`.
    staging_bytes: _Quota = 4096 * MIB
    # The size of what it may unpack in one `beforeFinalize`.
    unpacked_bytes: _Quota = 256 * 1024 * MIB
    # The number of those files and their folders.
    unpacked_files: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    # Their size over that of their archives, once they pass 64 MiB.
    unpacked_ratio: Annotated[int, Meta(ge=1, le=1_000_000)] = 100


class FfmpegSettings(Table, frozen=True, kw_only=True):
    # The folders of shared libraries, for a build that keeps them in an unusual place.
    libraries: list[AbsolutePath] = []

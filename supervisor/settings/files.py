"""The `files` and `ffmpeg` tables."""

from typing import Annotated

from msgspec import Meta

from hookrun.protocol.limits import MIB
from hookrun.supervisor.settings.table import AbsolutePath, Table

_Quota = Annotated[int, Meta(ge=0, le=2**50)]


class FileSettings(Table, frozen=True, kw_only=True):
    # One plugin's `fs.storage`.
    storage_bytes: _Quota = 256 * MIB
    # What ffmpeg may write for one plugin in one `beforeFinalize`.
    staging_bytes: _Quota = 4096 * MIB


class FfmpegSettings(Table, frozen=True, kw_only=True):
    # Folders that ffmpeg may read, for a build that keeps its libraries in an unusual place.
    libraries: list[AbsolutePath] = []

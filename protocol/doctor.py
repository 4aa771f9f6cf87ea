"""What this machine, and one folder on it, can do."""

from hookrun.protocol.confinement import Confinement
from hookrun.protocol.finalize import VolumeReport
from hookrun.protocol.media import FfmpegReport
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Notice


class Diagnosis(Record, frozen=True, kw_only=True):
    volume: VolumeReport
    # None when no worker can be started.
    confinement: Confinement | None
    ffmpeg: FfmpegReport
    # What stops work under the present settings, and what only weakens a promise.
    problems: list[Notice]
    warnings: list[Notice]

"""Media jobs. Paths are as the guest wrote them: nothing has confined them yet.

    ffmpeg.probe                Probe             -> MediaInfo
    ffmpeg.transcode            Transcode         -> JobResult
    ffmpeg.extractAudio         ExtractAudio      -> JobResult
    ffmpeg.mergeStreams         MergeStreams      -> JobResult
    ffmpeg.generateThumbnail    GenerateThumbnail -> JobResult
    ffmpeg.progress             Job               -> JobProgress, or nothing

A launcher is one call that lasts as long as its job, and the handle's `abort()` arrives as its
`CancelCall`. The guest SDK names the job, so that it can return the handle at once.

`ffmpeg.progress` is a long poll. It replies as soon as the job has a report that no earlier poll
took, giving the newest, and otherwise with nothing after POLL_SECONDS. It waits that long for an
unknown or finished job too, since the guest polls until the launcher's reply, then cancels.
"""

from typing import Annotated, Final, Literal

from msgspec import Meta

from hookrun.protocol import limits
from hookrun.protocol.dto import Dto

POLL_SECONDS: Final = 1
PROBE_SECONDS: Final = 30
JOB_SECONDS: Final = 3600

_NonNegative = Annotated[float, Meta(ge=0)]
# An encoder's name, or `copy`. It can be mistaken for no option and can carry none.
_Codec = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_-]{0,39}\Z")]
_Pixels = Annotated[int, Meta(ge=1, le=16_384)]


class Probe(Dto, frozen=True):
    path: str


class MediaStream(Dto, frozen=True, omit_defaults=True):
    type: Literal["video", "audio", "subtitle", "data"]
    codec: str | None = None


class MediaInfo(Dto, frozen=True, kw_only=True, omit_defaults=True):
    """Unreadable media has a duration of 0 and no streams."""

    duration_ms: int
    streams: list[MediaStream]
    format: str | None = None


class Job(Dto, frozen=True, kw_only=True):
    job: Annotated[str, Meta(min_length=1, max_length=limits.ID_BYTES)]


class Launch(Job, frozen=True, kw_only=True):
    output: str
    timeout_ms: Annotated[float, Meta(gt=0)] | None = None
    # Without it, `JobProgress.percent` stays 0.
    expected_duration_ms: _NonNegative | None = None

    @property
    def timeout(self) -> float:
        """Seconds that the job may run."""
        return JOB_SECONDS if self.timeout_ms is None else min(self.timeout_ms / 1000, JOB_SECONDS)


class Transcode(Launch, frozen=True, kw_only=True):
    input: str
    video_codec: _Codec = "libx264"
    audio_codec: _Codec = "aac"


class ExtractAudio(Launch, frozen=True, kw_only=True):
    input: str
    codec: Literal["mp3", "aac", "flac", "wav"] = "mp3"


class MergeStreams(Launch, frozen=True, kw_only=True):
    video_input: str
    audio_input: str


class GenerateThumbnail(Launch, frozen=True, kw_only=True):
    """A missing dimension keeps the aspect ratio."""

    input: str
    timestamp_sec: _NonNegative = 1
    width: _Pixels | None = None
    height: _Pixels | None = None


class JobProgress(Dto, frozen=True, kw_only=True):
    percent: float
    # As ffmpeg prints it, such as "1.5x".
    speed: str
    time_ms: int


class JobResult(Dto, frozen=True, kw_only=True, omit_defaults=True):
    # Where the output really is: the staged path, if it was redirected.
    output_path: str
    # The job's last report, so that one too short for any poll still shows progress.
    progress: JobProgress | None = None

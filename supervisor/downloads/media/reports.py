"""What ffmpeg and ffprobe print. It describes a file that anyone wrote, so it is input."""

import re
from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta, Struct

from hookrun.protocol.calls.ffmpeg import JobProgress, MediaInfo, MediaStream
from hookrun.protocol.limits import KIB

UNREADABLE: Final = MediaInfo(duration_ms=0, streams=[])
PROBE_BYTES: Final = 256 * KIB

_REPORT_BYTES: Final = 64 * KIB
_REPORT_END: Final = re.compile(rb"^progress=\w+\n", re.MULTILINE)
_COUNTER: Final = re.compile(rb"^(frame|total_size|out_time_us)=(\d{1,18})$", re.MULTILINE)
_SPEED: Final = re.compile(rb"^speed= *([\d.e+]{1,16}x)$", re.MULTILINE)
# Before version 6, ffmpeg exits with 0 after these, and leaves an output that is cut short.
_IO_FAILED: Final = re.compile(
    "Error writing trailer|Error closing file|Input/output error|Stale file handle"
)
# Every version exits with 0 after these, having converted as much of the input as there is.
_INPUT_ENDED: Final = re.compile(
    rb"File ended prematurely|: partial file|filesize and duration do not match"
    rb"|Error during demuxing|\[flac @ \w+\] decode_frame\(\) failed"
)
# A packet that the file ends in. In MPEG-TS it is a gap instead, which any recording can have.
_SHORT_PACKET: Final = re.compile(rb"(?<!mpegts) @ \w+\] Packet corrupt")
# A WAV file that was written to a pipe states no length, so its last packet is always short.
_NO_LENGTH: Final = b"Ignoring maximum wav data size"
_STREAM_TYPES: Final[dict[str, Literal["video", "audio", "subtitle"]]] = {
    "video": "video",
    "audio": "audio",
    "subtitle": "subtitle",
}


class _Stream(Struct):
    codec_type: str = ""
    codec_name: str | None = None


class _Format(Struct):
    format_name: str
    duration: Annotated[float, Meta(ge=-1e12, le=1e12)] = 0


class _Probed(Struct):
    format: _Format
    streams: list[_Stream] = []


def media_info(printed: bytes) -> MediaInfo:
    try:
        probed = msgspec.json.decode(printed, type=_Probed, strict=False)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return UNREADABLE
    return MediaInfo(
        duration_ms=max(0, round(probed.format.duration * 1000)),
        format=probed.format.format_name,
        streams=[
            MediaStream(_STREAM_TYPES.get(stream.codec_type, "data"), stream.codec_name)
            for stream in probed.streams
        ],
    )


def io_failed(complaint: str) -> bool:
    return _IO_FAILED.search(complaint) is not None


class TruncationReader:
    """Reads all of ffmpeg's standard error, since other complaints may follow the telling one."""

    def __init__(self) -> None:
        self.truncated = False
        self._unread = b""
        self._has_length = True

    def feed(self, data: bytes) -> None:
        lines, _, rest = (self._unread + data).rpartition(b"\n")
        self._unread = rest[-_REPORT_BYTES:]
        self._has_length &= _NO_LENGTH not in lines
        if _INPUT_ENDED.search(lines) or (self._has_length and _SHORT_PACKET.search(lines)):
            self.truncated = True


class ProgressReader:
    def __init__(self, expected_ms: float | None) -> None:
        self._expected_ms = expected_ms
        self._unread = b""
        self._counters: dict[bytes, int] = {}

    def feed(self, data: bytes) -> JobProgress | None:
        """The newest report that shows the job further on than before, if `data` ends one."""
        *reports, rest = _REPORT_END.split(self._unread + data)
        self._unread = rest[-_REPORT_BYTES:]
        newest = None
        for report in reports:
            counters = {name: int(value) for name, value in _COUNTER.findall(report)}
            if grown := {k: v for k, v in counters.items() if v > self._counters.get(k, 0)}:
                self._counters |= grown
                newest = self._progress(report)
        return newest

    def _progress(self, report: bytes) -> JobProgress:
        time_ms = self._counters.get(b"out_time_us", 0) // 1000
        percent = min(100 * time_ms / self._expected_ms, 100) if self._expected_ms else 0
        speed = _SPEED.search(report)
        return JobProgress(
            percent=round(percent, 1), speed=speed[1].decode() if speed else "0x", time_ms=time_ms
        )

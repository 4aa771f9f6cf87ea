"""Every argument that ffmpeg and ffprobe get. A plugin adds only numbers and encoder names."""

import os
from typing import Final, NamedTuple

from hookrun.protocol.calls.ffmpeg import (
    ExtractAudio,
    GenerateThumbnail,
    Launch,
    MergeStreams,
    Transcode,
)
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError

# Formats that hold all of their own data. Playlists (hls, dash, concat), image sequences and
# whatever else names further files are left out.
_INPUT_FORMATS: Final = (
    "aac,ac3,aiff,amr,ape,apng,asf,au,av1,avi,caf,dsf,dts,dv,eac3,flac,flv,gif,h264,hevc,ivf,m4v,"
    "matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mpegvideo,mxf,nut,obu,ogg,rm,tak,truehd,tta,w64,wav,wtv,"
    "wv,yuv4mpegpipe,bmp_pipe,jpeg_pipe,png_pipe,tiff_pipe,webp_pipe"
)
_GUARDS: Final = ("-protocol_whitelist", "file", "-format_whitelist", _INPUT_FORMATS)

# An output's extension picks its muxer. Each of these writes one file.
CONTAINERS: Final = {
    ".aac": "adts",
    ".avi": "avi",
    ".flac": "flac",
    ".flv": "flv",
    ".gif": "gif",
    ".m4a": "ipod",
    ".m4v": "mp4",
    ".mka": "matroska",
    ".mkv": "matroska",
    ".mov": "mov",
    ".mp3": "mp3",
    ".mp4": "mp4",
    ".ogg": "ogg",
    ".opus": "opus",
    ".ts": "mpegts",
    ".wav": "wav",
    ".webm": "webm",
}
# For a thumbnail it picks the encoder.
PICTURES: Final = {".jpeg": "mjpeg", ".jpg": "mjpeg", ".png": "png", ".webp": "libwebp"}

_AUDIO_ENCODERS: Final = {"mp3": "libmp3lame", "aac": "aac", "flac": "flac", "wav": "pcm_s16le"}


class Recipe(NamedTuple):
    # Paths as the guest wrote them.
    inputs: list[str]
    extension: str
    encoding: list[str]
    seeking: tuple[str, ...] = ()

    def arguments(self, inputs: list[str], output: str) -> list[str]:
        # Some readers only warn of an input that is cut short.
        arguments = ["-nostdin", "-v", "warning", "-nostats", "-progress", "pipe:1"]
        for name in inputs:
            arguments += [*_GUARDS, *self.seeking, "-i", name]
        return [*arguments, *self.encoding, "-y", output]


def recipe_for(job: Launch) -> Recipe:
    extension = os.path.splitext(job.output)[1].lower()
    formats = PICTURES if isinstance(job, GenerateThumbnail) else CONTAINERS
    if extension not in formats:
        raise HookError(CapabilityCode.BAD_ARGS, f"`output` must end in one of {' '.join(formats)}")
    if isinstance(job, GenerateThumbnail):
        scale = f"scale={job.width or -1}:{job.height or -1}"
        encoding = ["-frames:v", "1", "-vf", scale, "-c:v", formats[extension], "-f", "image2pipe"]
        # Any seek, even to 0, passes an audio file's cover.
        seeking = ("-ss", f"{job.timestamp_sec:.3f}") if job.timestamp_sec else ()
        return Recipe([job.input], extension, encoding, seeking)
    if isinstance(job, Transcode):
        inputs, encoding = [job.input], ["-c:v", job.video_codec, "-c:a", job.audio_codec]
    elif isinstance(job, ExtractAudio):
        inputs, encoding = [job.input], ["-vn", "-sn", "-c:a", _AUDIO_ENCODERS[job.codec]]
    else:
        assert isinstance(job, MergeStreams)
        inputs = [job.video_input, job.audio_input]
        encoding = ["-map", "0:v:0", "-map", "1:a:0", "-c", "copy"]
    return Recipe(inputs, extension, [*encoding, "-f", formats[extension]])


def probe_arguments(name: str) -> list[str]:
    entries = "format=duration,format_name:stream=codec_type,codec_name"
    return ["-v", "error", "-of", "json", "-show_entries", entries, *_GUARDS, "-i", name]

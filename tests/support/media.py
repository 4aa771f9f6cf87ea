"""Small real clips, and the ffmpeg processes that a supervisor has started."""

import json
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

from support.files import FILE_PERMISSIONS, open_desk
from support.programs import needs

open_studio = partial(open_desk, permissions=[*FILE_PERMISSIONS, "ffmpeg"])
needs_ffmpeg = needs("ffmpeg")
needs_compiler = needs("cc")

# With `long_clip` as its input this runs for minutes, and reports progress all along.
ENDLESS = 'videoCodec: "libvpx-vp9", audioCodec: "copy"'


def make_clip(path):
    """Two seconds of MPEG-4 video and PCM sound."""
    sources = "-f lavfi -i testsrc=d=2:s=160x120:r=25 -f lavfi -i sine=d=2:r=8000"
    _ffmpeg(*sources.split(), "-c:v", "mpeg4", "-q:v", "31", "-c:a", "pcm_s16le", path)
    return path


def make_long_clip(clip, path):
    _ffmpeg("-stream_loop", "400", "-i", clip, "-an", "-c", "copy", path)
    return path


def convert(clip, path, *options):
    _ffmpeg("-i", clip, *options, path)
    return path


def stand_in_for_ffmpeg(folder, source):
    """An `ffmpeg` and an `ffprobe` in `folder`, compiled from the body of C's `main`."""
    headers = "".join(f"#include <{name}.h>\n" for name in ("signal", "stdio", "unistd"))
    program = f"{headers}int main(int count, char **given) {{ {source} }}"
    folder.mkdir()
    subprocess.run(["cc", "-xc", "-o", folder / "ffmpeg", "-"], input=program.encode(), check=True)
    (folder / "ffprobe").symlink_to("ffmpeg")
    return str(folder)


def make_song(clip, path):
    """An MP3 with a cover."""
    cover = "-f lavfi -i color=s=32x32:d=0.04 -map 0:a -map 1 -c:v mjpeg"
    _ffmpeg("-i", clip, *cover.split(), path)
    return path


def streams_of(path):
    printed = subprocess.check_output(
        ["ffprobe", "-v", "error", "-of", "json", "-show_streams", path]
    )
    return json.loads(printed)["streams"]


def codecs_of(path):
    return [stream["codec_name"] for stream in streams_of(path)]


def ffmpeg_children(parent="self"):
    found = []
    for listing in Path(f"/proc/{parent}/task").glob("*/children"):
        with suppress(OSError):
            for pid in listing.read_text().split():
                if Path(f"/proc/{pid}/comm").read_text() == "ffmpeg\n":
                    found.append(int(pid))
    return found


def _ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *arguments], check=True)

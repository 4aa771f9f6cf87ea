"""What the host knows of ffmpeg, and what it tells the process that is about to become ffmpeg."""

from typing import Final

from hookrun.protocol.records import Record

# The jail's exit status when the program never started.
NOT_STARTED: Final = 126
# The jail prints this, and a layer's name, for each layer that the kernel lacks.
UNCONFINED: Final = "hookrun runs this without "


class FfmpegReport(Record, frozen=True, kw_only=True):
    path: str | None = None
    version: str | None = None
    landlock: bool = False
    seccomp: bool = False
    # Why plugins cannot use it, and what to do. None if they can.
    problem: str | None = None


class JailOrder(Record, frozen=True, kw_only=True):
    argv: list[str]
    parent: int
    # Folders of shared libraries, beyond the system's.
    libraries: list[str]
    # Inherited descriptors: the only files that it may read, and the one that it may write.
    inputs: list[int]
    output: int | None
    output_bytes: int

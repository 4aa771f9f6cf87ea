"""Finding ffmpeg, and deciding whether a plugin may use it."""

import asyncio
import os
import re
import shutil
import tempfile
import wave
from bisect import bisect_right
from typing import Final, NamedTuple

from msgspec.structs import replace

from hookrun.protocol.calls.ffmpeg import ExtractAudio
from hookrun.protocol.codes import CapabilityCode, ManifestCode
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.limits import MIB
from hookrun.protocol.manifest.engines import ffmpeg_release, ffmpeg_satisfies
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.media import UNCONFINED, FfmpegReport
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.downloads.media.arguments import probe_arguments, recipe_for
from hookrun.supervisor.downloads.media.process import Jail, OutputFile, name_of
from hookrun.supervisor.downloads.media.reports import media_info
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.settings.files import FfmpegSettings
from hookrun.supervisor.tools.threads import in_thread

_TRIAL_SECONDS: Final = 20
_VERSION: Final = re.compile(rb"ffmpeg version ([!-~]{1,128})")
_LIBRARY: Final = re.compile(rb"^libavformat +(\d{1,4})\. *(\d{1,4})\.", re.MULTILINE)
# By libavformat's major version: the minor one that each of the releases x.1, x.2 and so on had.
_POINT_RELEASES: Final = {58: (20, 29, 45, 76), 59: (27,), 60: (16,), 61: (7,)}
_ADVICE: Final = "List the folders that it needs in `ffmpeg.libraries`, or install another build."


class Build(NamedTuple):
    ffmpeg: str
    ffprobe: str
    version: str
    # What `engines.ffmpeg` is compared with.
    release: str


class FfmpegFinder:
    """Looks for ffmpeg when a plugin first needs it, and again each time until it is found."""

    def __init__(self, settings: FfmpegSettings, *, require_confinement: bool) -> None:
        self.libraries = settings.libraries
        self._require_confinement = require_confinement
        self._build: Build | None = None
        self._looking = asyncio.Lock()

    async def offered_to(self, plugin: InstalledPlugin) -> str | None:
        """The version that the plugin can use. Raises if there is none and it requires one."""
        manifest, permissions = plugin.manifest, plugin.permissions
        required = "ffmpeg" in manifest.permissions
        if not required and "ffmpeg" not in permissions:
            return None
        try:
            return (await self.build_for(manifest)).version
        except HookError as error:
            if exhaustion(error):
                raise
            if not required:
                return None
            code = (
                ManifestCode.FFMPEG_TOO_OLD if self._build else ManifestCode.PERMISSION_UNSUPPORTED
            )
            problem = f"It requires `ffmpeg`. {error.message}"
            raise HookError(code, problem, plugin_id=manifest.id, retryable=True) from None

    async def build_for(self, manifest: Manifest) -> Build:
        async with self._looking:
            build = self._build = self._build or await self._look()
        if not ffmpeg_satisfies(build.release, wanted := manifest.engines.ffmpeg):
            advice = f"The plugin asks for ffmpeg {wanted}, and {build.ffmpeg} is {build.version}."
            raise HookError(CapabilityCode.UNAVAILABLE, f"{advice} Upgrade it, then restart.")
        return build

    async def _look(self) -> Build:
        found, release = await _find(Jail(SystemClock(), self.libraries))
        if found.problem:
            raise HookError(CapabilityCode.UNAVAILABLE, found.problem)
        if self._require_confinement and not (found.landlock and found.seccomp):
            advice = "This kernel cannot confine ffmpeg, and `workers.require_confinement` is set."
            raise HookError(CapabilityCode.UNAVAILABLE, advice)
        assert found.path
        assert found.version
        return Build(found.path, _ffprobe_beside(found.path), found.version, release)


async def describe_ffmpeg(settings: FfmpegSettings | None = None) -> FfmpegReport:
    """Finds ffmpeg on PATH, and has it convert a sound, confined as a plugin's job would be."""
    jail = Jail(SystemClock(), settings.libraries if settings else [])
    found, _ = await _find(jail)
    if found.path is None or found.problem:
        return found
    try:
        failure = await _try_job(jail, found.path)
    except HookError as error:
        failure = error.message
    except OSError as error:
        return replace(found, problem=f"No job could be tried ({error}). Set TMPDIR.")
    problem = failure and f"{found.path} fails a job when confined ({failure}). {_ADVICE}"
    return replace(found, problem=problem)


async def _find(jail: Jail) -> tuple[FfmpegReport, str]:
    """Also gives the release."""
    found = await in_thread(_search)
    if found.path is None or found.problem:
        return found, ""
    printed = bytearray()
    try:
        _, complaint = await jail.run(
            [found.path, "-version"], printed.extend, timeout=_TRIAL_SECONDS
        )
    except HookError as error:
        if exhaustion(error):
            raise
        complaint = error.message
    if not (match := _VERSION.match(printed)):
        problem = f"does not run when confined ({complaint or 'it printed no version'})"
        return replace(found, problem=f"{found.path} {problem}. {_ADVICE}"), ""
    landlock, seccomp = (f"{UNCONFINED}{name}" not in complaint for name in ("landlock", "seccomp"))
    version = match[1].decode()
    found = replace(found, version=version, landlock=landlock, seccomp=seccomp)
    return found, _release(version, bytes(printed))


def _release(version: str, printed: bytes) -> str:
    """A build from the development branch counts as the last release that its libraries passed."""
    if ffmpeg_release(version) or not (library := _LIBRARY.search(printed)):
        return version
    major, minor = map(int, library.groups())
    return f"{max(major - 54, 0)}.{bisect_right(_POINT_RELEASES.get(major, ()), minor)}"


async def _try_job(jail: Jail, ffmpeg: str) -> str | None:
    """What went wrong in copying a second of silence and probing the copy. Blocks a little."""
    recipe = recipe_for(ExtractAudio(job="trial", input="a.wav", output="b.wav", codec="wav"))
    with tempfile.NamedTemporaryFile() as given, tempfile.NamedTemporaryFile() as made:
        with wave.open(given.name, "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(2 * 8000))
        source, copy = given.fileno(), made.fileno()
        status, complaint = await jail.run(
            [ffmpeg, *recipe.arguments([name_of(source)], name_of(copy))],
            lambda _: None,
            timeout=_TRIAL_SECONDS,
            inputs=[source],
            output=OutputFile(copy, MIB),
        )
        if status != 0:
            return complaint or f"it ended with {status}"
        printed = bytearray()
        argv = [_ffprobe_beside(ffmpeg), *probe_arguments(name_of(copy))]
        _, complaint = await jail.run(argv, printed.extend, timeout=_TRIAL_SECONDS, inputs=[copy])
    return None if media_info(bytes(printed)).duration_ms == 1000 else f"ffprobe: {complaint}"


def _search() -> FfmpegReport:
    if not (found := shutil.which("ffmpeg")):
        return FfmpegReport(problem="There is no ffmpeg on PATH. Install it.")
    path = os.path.abspath(found)
    if not shutil.which(_ffprobe_beside(path)):
        return FfmpegReport(path=path, problem=f"There is no ffprobe beside {path}. Install it.")
    return FfmpegReport(path=path)


def _ffprobe_beside(ffmpeg: str) -> str:
    return os.path.join(os.path.dirname(ffmpeg), "ffprobe")

"""Finding ffmpeg, and deciding whether a plugin may use it."""

import asyncio
import os
import re
import shutil
from typing import Final, NamedTuple

from msgspec.structs import replace

from hookrun.protocol.codes import CapabilityCode, ManifestCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.engines import ffmpeg_satisfies
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.media import UNCONFINED, FfmpegReport
from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.downloads.media.process import Jail
from hookrun.supervisor.settings.files import FfmpegSettings
from hookrun.supervisor.tools.threads import in_thread

_TRIAL_SECONDS: Final = 20
_VERSION: Final = re.compile(rb"ffmpeg version ([!-~]{1,128})")


class Build(NamedTuple):
    ffmpeg: str
    ffprobe: str
    version: str


class FfmpegFinder:
    """Looks for ffmpeg when a plugin first needs it, and again each time until it is found."""

    def __init__(self, settings: FfmpegSettings, *, require_confinement: bool) -> None:
        self.libraries = settings.libraries
        self._settings = settings
        self._require_confinement = require_confinement
        self._build: Build | None = None
        self._looking = asyncio.Lock()

    async def offered_to(self, manifest: Manifest, permissions: frozenset[str]) -> str | None:
        """The version that the plugin can use. Raises if there is none and it requires one."""
        required = "ffmpeg" in manifest.permissions
        if not required and "ffmpeg" not in permissions:
            return None
        try:
            return (await self.build_for(manifest)).version
        except HookError as error:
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
        if not ffmpeg_satisfies(build.version, wanted := manifest.engines.ffmpeg):
            advice = f"The plugin asks for ffmpeg {wanted}, and {build.ffmpeg} is {build.version}."
            raise HookError(CapabilityCode.UNAVAILABLE, f"{advice} Upgrade it, then restart.")
        return build

    async def _look(self) -> Build:
        found = await describe_ffmpeg(self._settings)
        if found.problem:
            raise HookError(CapabilityCode.UNAVAILABLE, found.problem)
        if self._require_confinement and not (found.landlock and found.seccomp):
            advice = "This kernel cannot confine ffmpeg, and `workers.require_confinement` is set."
            raise HookError(CapabilityCode.UNAVAILABLE, advice)
        assert found.path
        assert found.version
        return Build(found.path, _ffprobe_beside(found.path), found.version)


async def describe_ffmpeg(settings: FfmpegSettings | None = None) -> FfmpegReport:
    """Finds ffmpeg on PATH and tries it, confined as a plugin's job would be."""
    found = await in_thread(_search)
    if found.path is None or found.problem:
        return found
    jail = Jail(SystemClock(), settings.libraries if settings else [])
    printed = bytearray()
    try:
        _, complaint = await jail.run(
            [found.path, "-version"], printed.extend, timeout=_TRIAL_SECONDS
        )
    except HookError as error:
        complaint = error.message
    if version := _VERSION.match(printed):
        return replace(
            found,
            version=version[1].decode(),
            landlock=f"{UNCONFINED}landlock" not in complaint,
            seccomp=f"{UNCONFINED}seccomp" not in complaint,
        )
    return replace(
        found,
        problem=f"{found.path} does not run when confined ({complaint or 'it printed no version'})."
        " List the folders that it needs in `ffmpeg.libraries`, or install another build.",
    )


def _search() -> FfmpegReport:
    if not (found := shutil.which("ffmpeg")):
        return FfmpegReport(problem="There is no ffmpeg on PATH. Install it.")
    path = os.path.abspath(found)
    if not shutil.which(_ffprobe_beside(path)):
        return FfmpegReport(path=path, problem=f"There is no ffprobe beside {path}. Install it.")
    return FfmpegReport(path=path)


def _ffprobe_beside(ffmpeg: str) -> str:
    return os.path.join(os.path.dirname(ffmpeg), "ffprobe")

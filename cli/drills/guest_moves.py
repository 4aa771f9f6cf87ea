"""The two routes that a plugin begins: a replacement for the download, and `fs.task.rename`."""

import io
import shutil
import wave
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

from hookrun.cli.drills import pictures
from hookrun.cli.drills.case import QUICK_RETRIES, TrialSite, deliver_all
from hookrun.cli.drills.downloads import FinalizeCase
from hookrun.cli.drills.pictures import Picture
from hookrun.cli.drills.plugins import write_plugin
from hookrun.cli.drills.promises import require
from hookrun.protocol.tasks import Task
from hookrun.supervisor.api.supervisor import Supervisor


def _eight_bit_sound() -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(range(256)) * 8)
    return buffer.getvalue()


SOUND: Final[Picture] = {".": _eight_bit_sound()}


@dataclass(frozen=True)
class ReplacementCase(FinalizeCase):
    # What this machine's ffmpeg makes of the content, as `prepare` finds.
    _converted: dict[str, bytes | None] = field(default_factory=dict)

    @property
    def result(self) -> Picture:
        return self._converted

    def obstacle(self) -> str | None:
        return None if shutil.which("ffmpeg") else "needs ffmpeg"

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        plugin = _write(site.home.parent, "converter", "beforeFinalize", "ffmpeg")
        await host.plugins.install(plugin, approve=True)
        self.lay_out(site)
        await self.act(host, site)
        self._converted.update(pictures.take(site.folder / self.target))
        require(self.result not in ({}, self.content), "the download was not replaced")


@dataclass(frozen=True)
class GuestRenameCase(FinalizeCase):
    def settings(self) -> dict[str, Any]:
        return super().settings() | QUICK_RETRIES

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        plugin = _write(site.home.parent, "renamer", "onError", "fs.task.write")
        await host.plugins.install(plugin, approve=True)

    async def act(self, host: Supervisor, site: TrialSite) -> None:
        task = await self.create(host, site)
        await host.fail(task.id, path=site.folder / self.source)
        await deliver_all(host)

    async def await_recovery(self, host: Supervisor, site: TrialSite) -> None:
        await self.create(host, site)
        await deliver_all(host)

    def is_done(self, task: Task, site: TrialSite) -> bool:
        return task.file_path == str(site.folder / self.target)


def _write(parent: Path, name: str, hook: str, permission: str) -> Path:
    return write_plugin(
        parent,
        f"{name}.js",
        {"id": f"drill.{name}", "version": "1.0.0"},
        permissions=[permission],
        contributes={"hooks": {hook: {"role": "post-process"}}},
    )

"""Tries a folder's volume, the confinement and ffmpeg, under the home's settings."""

import asyncio
import os

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import coded_errors
from hookrun.journal.finalize.probe import examine
from hookrun.protocol.codes import FinalizeCode, HostCode
from hookrun.protocol.doctor import Diagnosis
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.api.status import check_confinement
from hookrun.supervisor.api.view import View
from hookrun.supervisor.downloads.media.program import describe_ffmpeg


def diagnose(view: View, folder: str) -> Diagnosis:
    if not os.path.isdir(folder):
        advice = f"{folder} is not a folder. Name the one that downloads are saved to."
        raise HookError(HostCode.INVALID_ARGUMENT, advice)
    settings = view.settings
    with coded_errors():
        volume = examine(Disk(Effects(), settings.finalize), folder)
    problems = [
        Notice(
            code=FinalizeCode.VOLUME_UNSUPPORTED.value,
            message=f"Finalize refuses this volume unless `{setting} = true` is set.",
        )
        for setting in volume.needs
        if not getattr(settings.finalize, setting.removeprefix("finalize."))
    ]
    confinement, gaps = check_confinement(view)
    fatal = confinement is None or settings.workers.require_confinement
    return Diagnosis(
        volume=volume,
        confinement=confinement,
        ffmpeg=asyncio.run(describe_ffmpeg(settings.ffmpeg)),
        problems=problems + gaps if fatal else problems,
        warnings=[] if fatal else gaps,
    )

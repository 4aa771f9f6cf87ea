"""Tries a folder's volume, the confinement and ffmpeg, under the home's settings."""

import os
from collections.abc import Iterator

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import coded_errors, link_obstacle
from hookrun.journal.finalize.folders import is_within
from hookrun.journal.finalize.probe import examine, foresee_link_obstacle
from hookrun.protocol.codes import FinalizeCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.finalize import VolumeReport
from hookrun.protocol.status import Diagnosis
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.api.status import check_confinement
from hookrun.supervisor.api.view import View
from hookrun.supervisor.downloads.media.program import describe_ffmpeg
from hookrun.supervisor.settings.ingest import IngestTables
from hookrun.supervisor.tools.threads import run_loop


def diagnose(view: View, folder: str, source: str | None = None) -> Diagnosis:
    for given, role in (folder, "are saved to"), (source, "arrive in"):
        if given is not None and not os.path.isdir(given):
            advice = f"{given} is not a folder. Name the one that downloads {role}."
            raise HookError(HostCode.INVALID_ARGUMENT, advice)
    settings = view.settings
    disk = Disk(Effects(), settings.finalize)
    with coded_errors():
        volume = examine(disk, folder)
        sources = [source] if source else _linked_from(settings.ingest, folder)
        copying = list(_link_warnings(disk, volume, sources))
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
        ffmpeg=run_loop(describe_ffmpeg(settings.ffmpeg)),
        problems=problems + gaps if fatal else problems,
        warnings=copying if fatal else gaps + copying,
    )


def _linked_from(ingest: IngestTables, folder: str) -> list[str]:
    """The folders of the downloaders whose files are to be linked into this one."""
    return [
        source
        for table in ingest.values()
        if table.mode == "link"
        and is_within(os.path.realpath(folder), os.path.realpath(table.save_dir or "/"))
        for source in (table.reach if table.save_dir else [folder])
    ]


def _link_warnings(disk: Disk, volume: VolumeReport, sources: list[str]) -> Iterator[Notice]:
    for source in dict.fromkeys(sources or ([volume.path] if volume.hard_links else [])):
        if not volume.hard_links:
            obstacle: str | None = link_obstacle(None)
        else:
            obstacle = foresee_link_obstacle(disk, source, volume.path)
        if obstacle:
            message = f"Mode link would copy downloads from {source}: {obstacle}."
            yield Notice(code=FinalizeCode.LINK_COPIED.value, message=message)

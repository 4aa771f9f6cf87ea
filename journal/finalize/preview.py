"""What a finalize would do, found by looking alone."""

import os
from contextlib import suppress

from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.batch.placing import Placing
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import not_a_folder
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.identity import Inspector
from hookrun.journal.finalize.names import unhidden
from hookrun.journal.finalize.outcomes import carried, outcomes_of_whole, whole_download
from hookrun.journal.finalize.planning import (
    Download,
    HookPlan,
    choose_spot,
    ignored,
    target_folder,
)
from hookrun.journal.finalize.watch import Watch
from hookrun.journal.writer.operation import Database
from hookrun.protocol.finalize import ArtifactKind, Preview


def foresee(db: Database, disk: Disk, download: Download, asked: HookPlan, watch: Watch) -> Preview:
    """It reads a file only to compare it with one of its size that has its name."""
    warnings = [*asked.task.warnings, *ignored(download, asked)]
    if asked.is_file_by_file:
        with Files(disk, Inspector(disk, watch, reuse=False)) as files:
            placing = Placing(db, disk.policy, download, asked, files, watch)
        warnings += placing.warnings
        return Preview(file_path=placing.result, files=placing.outcomes, warnings=warnings)
    target = _target(disk, download, asked)
    outcomes = outcomes_of_whole(asked.files) or [
        whole_download(download.path, asked.task.total_bytes)
    ]
    foreseen = list(carried(outcomes, download.path, target, asked.placed_by))
    return Preview(file_path=target, files=foreseen, warnings=warnings)


def _target(disk: Disk, download: Download, asked: HookPlan) -> str:
    if asked.mode == "in_place":
        return download.path
    path, (parent, name) = target_folder(download, asked), os.path.split(download.path)
    try:
        with suppress(FileNotFoundError), Folder.open(parent) as own, Folder.open(path) as folder:
            kind: ArtifactKind = "directory" if os.path.isdir(download.path) else "file"
            replaced = asked.replacement is not None
            return choose_spot(disk.policy, Spot(own, name), kind, folder, asked, replaced)[1].path
    except NotADirectoryError:
        raise not_a_folder(path) from None
    return os.path.join(path, unhidden(os.path.basename(asked.target)))

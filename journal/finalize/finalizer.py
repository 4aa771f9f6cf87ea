"""Interim: the interface, with the direct route only."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import coded_errors
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.identity import Identity, Inspector

Committer = Callable


@dataclass
class HookPlan:
    task: object
    target: str
    mode: str = "move"
    contributors: list = field(default_factory=list)


@dataclass
class Hold:
    path: str
    identity: Identity

    def close(self):
        pass


class Finalizer:
    def __init__(self, journal, effects, policy):
        self.disk = Disk(effects, policy)

    def unfinished(self, task_id=None):
        return []

    def hold(self, task_id, source, save_dir, watch):
        with (
            coded_errors(task_id),
            Folder.open(os.path.realpath(os.path.dirname(source))) as folder,
        ):
            spot = Spot(folder, os.path.basename(source))
            return Hold(source, Inspector(self.disk, watch, reuse=False).identify(spot))

    def commit(self, hold, plan, committer, *, claims=()):
        target = hold.path if plan.mode == "in_place" else plan.target
        if target != hold.path:
            with coded_errors():
                os.makedirs(os.path.dirname(target), exist_ok=True)
                self.disk.effects.rename_noreplace(hold.path, target)
        now = plan.task.updated_at
        return committer(
            replace(plan.task, status="completed", file_path=target, finished_at=now), None
        )

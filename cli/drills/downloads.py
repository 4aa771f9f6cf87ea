"""A download on its way to the save folder, and the promise that finalize makes about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

from hookrun.cli.drills import pictures
from hookrun.cli.drills.case import URL, Case, TrialSite
from hookrun.cli.drills.pictures import Picture, difference, placed
from hookrun.cli.drills.promises import BrokenPromise, require
from hookrun.cli.drills.volumes import Volume
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import FinalizeMode, Task
from hookrun.supervisor.api.supervisor import Supervisor

FILE: Final[Picture] = {".": b"the download\n" * 500}
TREE: Final[Picture] = {
    ".": None,
    "empty": None,
    "one.bin": b"the first file\n" * 500,
    "sub": None,
    "sub/two.bin": b"the second file\n" * 500,
}
SAVE: Final = "save"
_BYSTANDER: Final[Picture] = {".": b"somebody else's\n"}


@dataclass(frozen=True)
class FinalizeCase(Case):
    """Paths are relative to the trial's folder."""

    name: str
    content: Picture
    source: str = "incoming/clip"
    target: str = f"{SAVE}/clip"
    mode: FinalizeMode = "move"
    disk: Volume = field(default_factory=Volume)
    # Files that have nothing to do with the task.
    bystanders: tuple[str, ...] = (f"{SAVE}/other",)
    # The `finalize` table of the settings.
    policy: Mapping[str, Any] = field(default_factory=dict)

    @property
    def result(self) -> Picture:
        return self.content

    @property
    def before(self) -> Picture:
        return self._surroundings() | placed(self.content, self.source)

    @property
    def after(self) -> Picture:
        kept = self.before if self.mode in ("link", "copy") else self._surroundings()
        return {**kept, **placed(self.result, self.target)}

    def settings(self) -> dict[str, Any]:
        return {"finalize": dict(self.policy)}

    def volume(self, site: TrialSite) -> Volume:
        return self.disk

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        """No plugin is needed."""

    def lay_out(self, site: TrialSite) -> None:
        pictures.draw(self.before, site.folder)

    async def act(self, host: Supervisor, site: TrialSite) -> None:
        task = await self.create(host, site)
        await host.finalize(task.id, site.folder / self.source, mode=self.mode)

    async def create(self, host: Supervisor, site: TrialSite) -> Task:
        """Repeated, it returns the stored task, once any recovery of that task has ended."""
        save_dir = (site.folder / self.target).parent
        return await host.create([URL], save_dir=save_dir, task_id=task_id(site))

    def check_after_kill(self, site: TrialSite) -> None:
        found = pictures.take(site.folder)
        surroundings = self._surroundings()
        harm = difference({name: found[name] for name in surroundings.keys() & found}, surroundings)
        require(not harm, f"unrelated files were harmed ({harm})")
        if (task := stored_task(site)) and self.is_done(task, site):
            require(
                self.holds_result(site), "the task is done, but its path does not hold the result"
            )
            return
        places = map(pictures.take, self.named_places(site))
        require(self.content in places, "the download is not whole in any place that hookctl names")
        at_target = pictures.take(site.folder / self.target)
        placeholders: list[Picture] = [{".": b""}, {".": None}]
        allowed = [{}, self.content, self.result, *placeholders]
        require(at_target in allowed, "the target's name shows an unfinished copy")

    def is_done(self, task: Task, site: TrialSite) -> bool:
        return task.status == "completed"

    def named_places(self, site: TrialSite) -> list[Path]:
        """The source, and wherever `hookctl journal` says to look."""
        journal = site.reports().journal
        entries = journal.list(task_id=task_id(site))
        places = [place.path for entry in entries for place in journal.explain(entry.id).places]
        return [site.folder / self.source, *map(Path, places)]

    async def await_recovery(self, host: Supervisor, site: TrialSite) -> None:
        await self.create(host, site)

    async def check(self, host: Supervisor, site: TrialSite) -> str:
        task = await self.check_settled(host, site, "after recovery")
        await self.act(host, site)
        again = await self.check_settled(host, site, "after finalizing again")
        require(self.is_done(again, site), f"finalizing again left the task {again.status}")
        return "completed" if self.is_done(task, site) else "untouched"

    async def check_settled(self, host: Supervisor, site: TrialSite, when: str) -> Task:
        """All done or nothing done, on the disk and in the database alike."""
        for entry in await host.journal.list(task_id=task_id(site)):
            raise BrokenPromise(f"{when}, the journal is {entry.state}: {entry.problem}")
        task = await host.tasks.get(task_id(site))
        require(task.status != "finalizing", f"{when}, the task is still finalizing")
        self.check_files(task, site, when)
        endings = [each.status for each in await host.occurrences.list(task_id=task.id)]
        once = endings.count("completed") == self.completions(task)
        require(once, f"{when}, its endings are {endings}")
        return task

    def check_files(self, task: Task, site: TrialSite, when: str) -> None:
        done = self.is_done(task, site)
        found = dict(pictures.take(site.folder))
        expected = self.after if done else self.before
        # A folder made for the target may stay.
        for folder in placed({}, self.target).keys() - expected.keys():
            found.pop(folder, None)
        wrong = difference(found, expected)
        require(not wrong, f"{when}, the task is {task.status} but files are wrong ({wrong})")
        right_path = task.file_path == str(site.folder / self.target)
        require(right_path or not done, f"{when}, the task's path is {task.file_path}")

    def completions(self, task: Task) -> int:
        return int(task.status == "completed")

    def holds_result(self, site: TrialSite) -> bool:
        return pictures.take(site.folder / self.target) == self.result

    def _surroundings(self) -> dict[str, bytes | None]:
        picture = placed({}, self.source)
        for path in self.bystanders:
            picture |= placed(_BYSTANDER, path)
        return picture


def task_id(site: TrialSite) -> str:
    return site.folder.name


def stored_task(site: TrialSite) -> Task | None:
    try:
        return site.reports().tasks.get(task_id(site))
    except HookError as error:
        if error.code != HostCode.UNKNOWN_TASK:
            raise
        return None

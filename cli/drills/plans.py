"""Work on several files that must happen to all or to none: a plan, and an undo."""

import json
import re
from dataclasses import dataclass, field
from typing import Final

from hookrun.cli.drills import pictures
from hookrun.cli.drills.case import TrialSite
from hookrun.cli.drills.downloads import FinalizeCase, stored_task, task_id
from hookrun.cli.drills.pictures import Picture, difference, placed
from hookrun.cli.drills.plugins import write_plugin
from hookrun.cli.drills.promises import require
from hookrun.cli.drills.steps import Steps
from hookrun.cli.drills.volumes import SECOND_DEVICE
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.tasks import Task
from hookrun.supervisor.api.supervisor import Supervisor

_LIBRARIES: Final = {"near": "tv", "far": SECOND_DEVICE}
# Where `planner.js` puts them.
_TARGETS: Final = {
    "episode.mkv": "tv/Show/episode.mkv",
    "film.mkv": f"{SECOND_DEVICE}/Film/film.mkv",
}
_PACK: Final[Picture] = {".": None} | {
    name: f"the new {name}\n".encode() * 500 for name in (*_TARGETS, "notes.txt")
}
_PREDECESSOR: Final[Picture] = {".": b"the old episode\n" * 500}
_KEPT: Final = "tv/Show/.hookrun-ID-0.replaced"
_PRIVATE: Final = re.compile(r"(?<=\.hookrun-)[0-9a-f]{16}")


@dataclass(frozen=True)
class AllOrNone(FinalizeCase):
    """The folder goes from `before` to `after`, and every file's bytes can be found meanwhile."""

    def picture(self, site: TrialSite) -> Picture:
        return {_PRIVATE.sub("ID", name): it for name, it in pictures.take(site.folder).items()}

    def holds_result(self, site: TrialSite) -> bool:
        found = self.picture(site)
        return all(found.get(name, b"") == content for name, content in self.after.items())

    def check_after_kill(self, site: TrialSite) -> None:
        found, before, after = self.picture(site), self.before, self.after
        same = {name: it for name, it in before.items() if after.get(name, b"") == it}
        harm = difference({name: found[name] for name in same.keys() & found}, same)
        require(not harm, f"unrelated files were harmed ({harm})")
        if (task := stored_task(site)) and self.is_done(task, site):
            require(self.holds_result(site), "the task is done, but its files are not all there")
            return
        named = {pictures.take(path).get(".") for path in self.named_places(site)}
        named |= {content for name, content in found.items() if name in before}
        lost = [name for name, content in before.items() if content and content not in named]
        require(not lost, f"{', '.join(lost)} is not whole in any place that hookctl names")
        for name, content in found.items():
            whole = content in (None, b"", before.get(name), after.get(name))
            require(whole or ".hookrun-" in name, f"{name} shows an unfinished copy")

    def check_files(self, task: Task, site: TrialSite, when: str) -> None:
        expected = self.after if self.is_done(task, site) else self.before
        wrong = difference(self.picture(site), expected)
        require(not wrong, f"{when}, the task is {task.status} but files are wrong ({wrong})")


@dataclass(frozen=True)
class PlanCase(AllOrNone):
    """One file replaces another, one goes to a new folder on a second volume, and one stays."""

    content: Picture = field(default_factory=lambda: _PACK)
    bystanders: tuple[str, ...] = ("tv/Show/other", f"{SECOND_DEVICE}/other")

    @property
    def before(self) -> Picture:
        return {**super().before, **placed(_PREDECESSOR, _TARGETS["episode.mkv"])}

    @property
    def after(self) -> Picture:
        picture = {**self.before, **placed(_PREDECESSOR, _KEPT)}
        for name, target in _TARGETS.items():
            picture |= placed({".": self.content[name]}, target)
            if self.mode == "move":
                del picture[f"{self.source}/{name}"]
        return picture

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        plugin = write_plugin(
            site.home.parent,
            "planner.js",
            {"id": "drill.planner", "version": "1.0.0"},
            permissions=["fs.task.write", "libraries"],
            contributes={"hooks": {"beforeFinalize": {"role": "post-process"}}},
        )
        await host.plugins.install(plugin, approve=True)

    def lay_out(self, site: TrialSite) -> None:
        super().lay_out(site)
        paths = {name: str(site.folder / folder) for name, folder in _LIBRARIES.items()}
        (site.home / "hookrun.toml").write_text(
            "".join(
                f"[libraries.{name}]\npath = {json.dumps(path, ensure_ascii=False)}\n"
                "allow_replace = true\n"
                for name, path in paths.items()
            )
        )


@dataclass(frozen=True)
class UndoCase(AllOrNone):
    """Takes back what another case did."""

    content: Picture = field(default_factory=dict)
    undone: FinalizeCase = field(kw_only=True)

    @property
    def before(self) -> Picture:
        return self.undone.after

    @property
    def after(self) -> Picture:
        return self.undone.before

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        await self.undone.prepare(host, site)

    def lay_out(self, site: TrialSite) -> None:
        self.undone.lay_out(site)

    async def lead_up(self, site: TrialSite) -> None:
        async with self.supervised(site, Steps(self.volume(site))) as host:
            await self.undone.act(host, site)

    async def act(self, host: Supervisor, site: TrialSite) -> None:
        await host.undo(task_id(site))

    def is_done(self, task: Task, site: TrialSite) -> bool:
        return task.error is not None and task.error.code == FinalizeCode.UNDONE

    def completions(self, task: Task) -> int:
        return 1

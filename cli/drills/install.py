"""`hookctl drill install`: installing, upgrading and uninstalling a plugin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

from hookrun.cli.drills.case import URL, Case, TrialSite
from hookrun.cli.drills.command import drill_command
from hookrun.cli.drills.crashes import crash_each
from hookrun.cli.drills.outcome import CaseResult, DrillOptions
from hookrun.cli.drills.plugins import write_witness
from hookrun.cli.drills.promises import require
from hookrun.cli.drills.scratch import needs_a_home
from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import Delivery
from hookrun.protocol.plugins import Plugin
from hookrun.supervisor.api.supervisor import Supervisor
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.package_files import POINTER

_PLUGIN: Final = "drill.witness"
# The plugin throws on this task, so the old version is still owed a delivery when the drill acts.
_OWED: Final = "refused"


@dataclass(frozen=True)
class InstallCase(Case):
    name: str
    # Versions. None is not installed.
    old: str | None
    new: str | None

    def settings(self) -> dict[str, Any]:
        return {"delivery": {"breaker_threshold": 1, "breaker_pause": 86_400}}

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        if self.old:
            await _become(host, site, self.old)
            await host.fail(_OWED, save_dir=site.folder, source_url=URL)
            await host.deliveries.drain()

    def lay_out(self, site: TrialSite) -> None:
        if self.old:
            private = Home(site.home, "").plugin_data / _PLUGIN
            private.mkdir(parents=True, exist_ok=True)
            (private / "kept.txt").write_text(self.old)

    async def act(self, host: Supervisor, site: TrialSite) -> None:
        await _become(host, site, self.new)
        site.note("changed")

    def check_after_kill(self, site: TrialSite) -> None:
        reports = site.reports()
        self._active(site, reports.plugins.list(), reports.deliveries.list(task_id=_OWED))

    async def await_recovery(self, host: Supervisor, site: TrialSite) -> None:
        """A supervisor does not finish starting until its packages are recovered."""

    async def check(self, host: Supervisor, site: TrialSite) -> str:
        found = await self._check_settled(host, site, "after recovery")
        if found != self.new:
            await self.act(host, site)
            await self._check_settled(host, site, "after trying again")
        if self.new is None:
            await _become(host, site, self.old)
            reply = await host.call(f"{_PLUGIN}.run")
            require(not reply["stored"], "the plugin's storage outlived its uninstall")
        return f"at {found}" if found else "not installed"

    async def _check_settled(self, host: Supervisor, site: TrialSite, task_id: str) -> str | None:
        owed = await host.deliveries.list(task_id=_OWED)
        plugin = self._active(site, await host.plugins.list(), owed)
        unfinished = await host.plugins.unfinished()
        require(not unfinished, f"an install is still unfinished: {unfinished}")
        self._check_files(Home(site.home, ""), plugin)
        if plugin:
            reply = await host.call(f"{_PLUGIN}.run")
            require(reply["version"] == plugin.version, f"{plugin.version} is active, but {reply}")
            require(not owed or owed[0].id in reply["stored"], "the plugin's storage was lost")
        await host.fail(task_id, save_dir=site.folder, source_url=URL)
        versions = [row.plugin_version for row in await host.deliveries.list(task_id=task_id)]
        expected = [plugin.version] if plugin else []
        require(versions == expected, f"a new task is delivered to {versions}, not {expected}")
        return plugin.version if plugin else None

    def _active(
        self, site: TrialSite, plugins: Sequence[Plugin], owed: Sequence[Delivery]
    ) -> Plugin | None:
        """One version or none, which never goes back, and which the old deliveries agree with."""
        plugin = plugins[0] if plugins else None
        version = plugin.version if plugin else None
        allowed = {self.new} if site.notes("changed") else {self.old, self.new}
        require(len(plugins) <= 1 and version in allowed, f"{version} is active, not {allowed}")
        if version == self.new:
            site.note("changed")
        found = [(row.status, row.reason) for row in owed]
        retired = "dead_letter", Reason.SUPERSEDED if self.new else Reason.UNINSTALLED
        expected = [retired if version == self.new else ("pending", None)] if self.old else []
        require(found == expected, f"{version} is active, but the old delivery is {found}")
        return plugin

    def _check_files(self, home: Home, plugin: Plugin | None) -> None:
        folders = sorted(path.name for path in home.packages.glob(f"{_PLUGIN}/*"))
        expected = sorted([plugin.digest, POINTER]) if plugin else []
        require(folders == expected, f"the plugin's folder holds {folders}, not {expected}")
        kept = (home.plugin_data / _PLUGIN / "kept.txt").exists()
        fate = "outlived it" if kept else "were lost"
        require(kept == bool(plugin and self.old), f"the plugin's own files {fate}")


async def _become(host: Supervisor, site: TrialSite, version: str | None) -> None:
    if version:
        await host.plugins.install(write_witness(site.folder, _PLUGIN, version), approve=True)
    else:
        await host.plugins.uninstall(_PLUGIN)


CASES: Final = [
    InstallCase("install", None, "1.0.0"),
    InstallCase("upgrade", "1.0.0", "2.0.0"),
    InstallCase("uninstall", "1.0.0", None),
]


@needs_a_home
def run(options: DrillOptions) -> Iterator[CaseResult]:
    return crash_each(CASES, options, homes=options.scratch)


install = drill_command(
    "install",
    run,
    cases=[case.name for case in CASES],
    steps=True,
    help="""Kill a supervisor at every step of an install, an upgrade and an uninstall.

    Afterwards exactly one version, or none, must be active, and deliveries must agree with it.
    """,
)

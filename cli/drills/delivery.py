"""`hookctl drill delivery`: from the commit that accepts a delivery to the last receipt."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from msgspec.structs import replace

from hookrun.cli.drills.case import QUICK_RETRIES, URL, Case, TrialSite, deliver_all, side_effect
from hookrun.cli.drills.command import drill_command
from hookrun.cli.drills.crashes import crash_each
from hookrun.cli.drills.heir import Heir, check_heir
from hookrun.cli.drills.outcome import CaseResult, DrillOptions
from hookrun.cli.drills.plugins import guest_source, write_witness
from hookrun.cli.drills.promises import require, wait_until
from hookrun.cli.drills.scratch import needs_a_home
from hookrun.cli.drills.steps import Steps
from hookrun.protocol.deliveries import Delivery, DeliveryHook
from hookrun.supervisor.api.blocking import BlockingSupervisor
from hookrun.supervisor.api.operations.declare import Blocking
from hookrun.supervisor.api.operations.tenants import TenantApi
from hookrun.supervisor.api.supervisor import Supervisor
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.functions import Call
from hookrun.supervisor.app.script import Script

_EVENT: Final = "drill.happened"
_HEIR_SECONDS: Final = 30
_HEIR: Final[ContextVar[Heir | None]] = ContextVar("heir", default=None)


@dataclass(frozen=True)
class DeliveryCase(Case):
    name: str
    hook: DeliveryHook
    # Task ids, or the keys of queued commands.
    subjects: tuple[str, ...] = ("first",)
    plugins: tuple[str, ...] = ("drill.one",)

    def settings(self) -> dict[str, Any]:
        return QUICK_RETRIES

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        for plugin_id in self.plugins:
            await host.plugins.install(write_witness(site.folder, plugin_id), approve=True)

    def lay_out(self, site: TrialSite) -> None:
        for subject in self.subjects:
            (site.folder / subject).write_text(subject)

    async def act(self, host: Supervisor, site: TrialSite) -> None:
        await asyncio.gather(*(self._submit(host, site, subject) for subject in self.subjects))
        await self.await_recovery(host, site)

    def check_after_kill(self, site: TrialSite) -> None:
        reports = site.reports()
        rows = self._rows(site)
        self._check_rows(site, rows)
        if self.hook in ("afterComplete", "onError"):
            ended = sorted(t.id for t in reports.tasks.list() if t.status in ("completed", "error"))
            occurred = sorted(each.task_id for each in reports.occurrences.list())
            owed = sorted({_subject(row) for row in rows})
            require(ended == occurred == owed, f"ended {ended}, occurred {occurred}, owed {owed}")
        for row in rows:
            if row.status == "delivered":
                site.note("receipt", [row.id, len(_side_effects(site, row))])

    async def await_recovery(self, host: Supervisor, site: TrialSite) -> None:
        await deliver_all(host)

    async def check(self, host: Supervisor, site: TrialSite) -> str:
        survivors = self._rows(site)
        self._check_rows(site, survivors)
        self._check_delivered(site, survivors)
        # A caller that heard no answer asks again, and so may one that did.
        await self.act(host, site)
        rows = self._rows(site)
        self._check_rows(site, rows)
        self._check_delivered(site, rows)
        for tenant in self._tenants(site):
            summary, count = tenant.deliveries.summary(), len(tenant.deliveries.list())
            counted = summary.delivered, summary.pending, summary.delivering, summary.active_bytes
            require(counted == (count, 0, 0, 0), f"{count} were delivered, but {summary}")
        if any(len(_side_effects(site, row)) > 1 for row in rows):
            return "redelivered"
        return "delivered once" if survivors else "not yet accepted"

    def _tenants(self, site: TrialSite) -> list[TenantApi[Blocking]]:
        return [site.reports()]

    def _rows(self, site: TrialSite) -> list[Delivery]:
        return site.reports().deliveries.list()

    async def _submit(self, host: Supervisor, site: TrialSite, subject: str) -> None:
        if self.hook == "command":
            await host.deliveries.enqueue(f"{self.plugins[0]}.run", {"key": subject}, key=subject)
        elif self.hook == "onError":
            await host.fail(subject, save_dir=site.folder, source_url=URL)
        else:
            path = site.folder / subject
            await host.finalize(subject, path, save_dir=site.folder, source_url=URL)
        site.note("accepted", subject)

    def _check_rows(self, site: TrialSite, rows: Sequence[Delivery]) -> None:
        """Whatever was accepted, even unheard, is owed exactly once to every plugin."""
        accepted = {*site.notes("accepted"), *map(_subject, rows)}
        due = Counter((subject, plugin) for subject in accepted for plugin in self.plugins)
        found = Counter((_subject(row), row.plugin_id) for row in rows)
        require(found == due, f"rows missing: {[*due - found]}; surplus: {[*found - due]}")
        strays = {each["id"] for each in site.notes("side effect")} - set(map(_label, rows))
        require(not strays, f"a plugin was run for {strays}, of which there is no row")
        for row in rows:
            unearned = row.status == "delivered" and not _side_effects(site, row)
            require(not unearned, f"{row.id} has a receipt, but its plugin never did the work")

    def _check_delivered(self, site: TrialSite, rows: Sequence[Delivery]) -> None:
        for row in rows:
            require(row.status == "delivered", f"{row.id} ended {row.status}: {row.last_error}")
            first, *repeats = _side_effects(site, row)
            require(all(each == first for each in repeats), f"{row.id} changed between attempts")
            runs = {count for each, count in site.notes("receipt") if each == row.id}
            require(runs <= {1 + len(repeats)}, f"{row.id} was run again after its receipt")
            kills = len(site.notes("kill"))
            require(len(repeats) <= kills, f"{row.id} was repeated more often than we killed")


class EventCase(DeliveryCase):
    """Each subject is a tenant. They have the same plugin, and emit under the same key."""

    @asynccontextmanager
    async def supervised(self, site: TrialSite, steps: Steps) -> AsyncIterator[Supervisor]:
        app = _application(partial(side_effect, site, steps))
        async with Supervisor(
            site.home,
            database="",
            app=app,
            settings=self.settings(),
            effects=steps.effects,
            listen=True,
        ) as host:
            yield host

    async def prepare(self, host: Supervisor, site: TrialSite) -> None:
        listener = Script(self.plugins[0], guest_source("listener.js"))
        for name in self.subjects:
            await host.tenant(name).plugins.install(listener, approve=True)

    def _tenants(self, site: TrialSite) -> list[TenantApi[Blocking]]:
        return [site.reports().tenant(name) for name in self.subjects]

    def _rows(self, site: TrialSite) -> list[Delivery]:
        """As if each were of a task that has its tenant's name."""
        return [
            replace(row, task_id=name, key=None)
            for name, tenant in zip(self.subjects, self._tenants(site), strict=True)
            for row in tenant.deliveries.list()
        ]

    async def _submit(self, host: Supervisor, site: TrialSite, subject: str) -> None:
        await host.tenant(subject).emit(
            _application(lambda _: None).events[_EVENT], subject, key="same"
        )
        site.note("accepted", subject)

    def _check_rows(self, site: TrialSite, rows: Sequence[Delivery]) -> None:
        super()._check_rows(site, rows)
        for row in rows:
            for each in _side_effects(site, row):
                crossed = not row.task_id == each["tenant"] == each["payload"]
                require(not crossed, f"{row.id} belongs to {row.task_id}, and was heard as {each}")


class OwnerCase(EventCase):
    """Another process emits with no key, and has to take over while it makes no call."""

    def lay_out(self, site: TrialSite) -> None:
        site.note("heir wanted")

    @asynccontextmanager
    async def supervised(self, site: TrialSite, steps: Steps) -> AsyncIterator[Supervisor]:
        with ExitStack() as stack:
            if site.notes("heir wanted") and not site.notes("heir"):
                heir = stack.enter_context(Heir(site, partial(self._share, site)))
                stack.callback(_HEIR.reset, _HEIR.set(heir))
            async with super().supervised(site, steps) as host:
                yield host

    async def act(self, host: Supervisor, site: TrialSite) -> None:
        if heir := _HEIR.get():
            await heir.work()
        check_heir(site)

    def check_after_kill(self, site: TrialSite) -> None:
        check_heir(site)
        super().check_after_kill(site)

    def _share(self, site: TrialSite) -> None:
        app = _application(partial(site.note, "side effect"))
        with BlockingSupervisor(
            site.home, database="", app=app, settings=self.settings(), shared=True
        ) as host:
            for name in self.subjects:
                host.tenant(name).emit(app.events[_EVENT], name)
                site.note("accepted", name)
            wait_until(
                lambda: all(row.status == "delivered" for row in self._rows(site)),
                "nobody has taken over the deliveries",
                _HEIR_SECONDS,
            )


def _application(tell: Callable[[Any], None]) -> App:
    app = App("drill")
    app.event(_EVENT, str)

    @app.function("note")
    def note(call: Call, id: str, payload: str) -> None:
        tell({"id": id, "tenant": call.tenant, "payload": payload})

    return app


def _subject(row: Delivery) -> str:
    return row.task_id or row.key or ""


def _label(row: Delivery) -> str:
    """What the plugin calls it. A command is not told its delivery's id."""
    return row.key or row.id


def _side_effects(site: TrialSite, row: Delivery) -> list[Any]:
    return [each for each in site.notes("side effect") if each["id"] == _label(row)]


CASES: Final = [
    DeliveryCase("after-complete", "afterComplete", plugins=("drill.one", "drill.two")),
    DeliveryCase("on-error", "onError"),
    DeliveryCase("retry", "onError", subjects=("refused-once",)),
    DeliveryCase("backlog", "onError", subjects=("first", "second", "third")),
    DeliveryCase("command", "command"),
    EventCase("event", _EVENT, subjects=("acme", "globex")),
    OwnerCase("change-of-owner", _EVENT, subjects=("acme", "globex")),
]


@needs_a_home
def run(options: DrillOptions) -> Iterator[CaseResult]:
    return crash_each(CASES, options, homes=options.scratch)


delivery = drill_command(
    "delivery",
    run,
    cases=[case.name for case in CASES],
    steps=True,
    help="""Kill a supervisor at every step from a task's end, or an event, to the receipt.

    Each accepted delivery must reach its plugin at least once, always with the same id and
    content, and never again once it has a receipt.
    """,
)

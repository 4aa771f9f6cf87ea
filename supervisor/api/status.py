"""Gathers the state of a home, with or without its owner."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from hookrun.journal.drivers.postgres.address import Address
from hookrun.journal.store.delivery_reports import summarize
from hookrun.journal.store.finalize import count_quarantined, finalize_figures
from hookrun.journal.store.installations import unfinished_installations
from hookrun.journal.store.lock import home_owner
from hookrun.journal.store.nodes import list_nodes
from hookrun.journal.store.outbox import count_outbox
from hookrun.journal.store.tasks import count_tasks
from hookrun.journal.store.tenants import dead_letters_by_tenant
from hookrun.protocol.codes import Code, FinalizeCode, IngestCode, PostCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.forking import Confinement
from hookrun.protocol.status import HomeStatus, WorkerStatus
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.api.view import View
from hookrun.supervisor.downloads.ingest.counting import Backlog
from hookrun.supervisor.downloads.ingest.sightings import sight
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.health import Checkup
from hookrun.supervisor.settings.ingest import watch_settings
from hookrun.supervisor.settings.tree import Settings, load_settings
from hookrun.supervisor.tools.threads import run_loop
from hookrun.supervisor.workers.factory import WorkerFactory

if TYPE_CHECKING:
    from hookrun.supervisor.api.assembly import Core

_TENANTS_NAMED = 3


def gather_status(view: View) -> HomeStatus:
    if damage := view.db.check_pages():
        raise damage
    deliveries = summarize(view.db)
    warnings = [*Checkup(view.db, view.home).of_everything(), *deliveries.warnings]
    warnings += _tenants_dead_letters(dead_letters_by_tenant(view.db))
    backlog = inbox_backlog(view)
    confinement, gaps = check_confinement(view)
    warnings += home_warnings(view, backlog, gaps)
    return HomeStatus(
        home=str(view.home.root),
        owner_pid=home_owner(view.home.root),
        confinement=confinement,
        workers=view.ask(list_workers) or [],
        tasks={str(status): count for status, count in count_tasks(view.db).items()},
        journal=finalize_figures(view.db),
        inbox=backlog.counts,
        deliveries=deliveries,
        unfinished_installs=unfinished_installations(view.db) if view.db.may_install else [],
        warnings=warnings,
        database=str(Address.parse(view.home.database)) if view.home.database else None,
        node=view.db.node or None,
        nodes=list_nodes(view.db),
        outbox=count_outbox(view.db),
    )


def home_warnings(view: View, backlog: Backlog, gaps: list[Notice]) -> list[Notice]:
    warnings = backlog.warnings() + _check_folders(_usable_settings(view))
    if quarantined := count_quarantined(view.db):
        advice = "`hookctl journal` says where the bytes are, and what to do."
        message = f"Finalizes in quarantine: {quarantined}. {advice}"
        warnings.append(Notice(code=FinalizeCode.QUARANTINED.value, message=message))
    return warnings + gaps + _check_settings(view.home)


def check_confinement(view: View) -> tuple[Confinement | None, list[Notice]]:
    try:
        found = view.ask(lambda core: core.services.workers.confinement()) or run_loop(_probe())
    except HookError as error:
        return None, [Notice(code=error.code, message=error.message)]
    return found, [Notice(code=RuntimeCode.UNCONFINED.value, message=gap) for gap in found.missing]


def inbox_backlog(view: View) -> Backlog:
    return Backlog(view.db, view.home, _usable_settings(view).ingest)


async def list_workers(core: Core) -> list[WorkerStatus]:
    return core.runtime.workers()


def _tenants_dead_letters(counts: dict[str, int]) -> list[Notice]:
    if not counts:
        return []
    most = [f"{name!r:.60} has {counts[name]}" for name in islice(counts, _TENANTS_NAMED)]
    if len(counts) > _TENANTS_NAMED:
        most.append("and `hookctl tenants list` shows the rest")
    message = (
        f"{len(counts)} named tenant(s) have {sum(counts.values())} dead letter(s): "
        f"{', '.join(most)}. See `hookctl --tenant NAME deliveries list --status dead_letter`."
    )
    return [Notice(code=PostCode.DEAD_LETTER.value, message=message)]


def _usable_settings(view: View) -> Settings:
    try:
        return view.settings
    except HookError:
        return Settings()  # `status` warns of that.


def _check_folders(settings: Settings) -> list[Notice]:
    needed: list[tuple[Code, str, str]] = [
        (FinalizeCode.LIBRARY_UNAVAILABLE, f"The library {name} at", library.path)
        for name, library in settings.libraries.items()
    ]
    watched = watch_settings(settings.ingest).folders
    needed += [(IngestCode.NOT_WATCHING, "The watched folder", folder) for folder in watched]
    found = sight(folder for *_, folder in needed)
    return [
        Notice(code=code.value, message=f"{what} {folder} {trouble}.")
        for code, what, folder in needed
        if (trouble := found[folder].trouble)
    ]


def _check_settings(home: Home) -> list[Notice]:
    """An adapter that they stop has nobody to tell."""
    try:
        load_settings(home.settings_file, None)
    except HookError as error:
        return [Notice(code=error.code, message=error.message)]
    return []


async def _probe() -> Confinement:
    workers = WorkerFactory(require_confinement=False)
    try:
        return await workers.confinement()
    finally:
        await workers.close()

"""Gathers the state of a home, with or without its owner."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from hookrun.journal.store.delivery_reports import summarize
from hookrun.journal.store.finalize import finalize_figures
from hookrun.journal.store.installations import unfinished_installations
from hookrun.journal.store.lock import home_owner
from hookrun.journal.store.tasks import count_tasks
from hookrun.journal.store.tenants import dead_letters_by_tenant
from hookrun.journal.writer.failures import find_damage
from hookrun.protocol.codes import FinalizeCode, PostCode, RuntimeCode
from hookrun.protocol.confinement import Confinement
from hookrun.protocol.errors import HookError
from hookrun.protocol.status import HomeStatus, WorkerStatus
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.api.view import View
from hookrun.supervisor.downloads.ingest.counting import Backlog
from hookrun.supervisor.home import Home
from hookrun.supervisor.plugins.health import plugin_problems
from hookrun.supervisor.settings.tree import load_settings
from hookrun.supervisor.tools.threads import run_loop
from hookrun.supervisor.workers.factory import WorkerFactory

if TYPE_CHECKING:
    from hookrun.supervisor.api.assembly import Core

_THOROUGH_PAGES = 16_384
_TENANTS_NAMED = 3


def gather_status(view: View) -> HomeStatus:
    # Only the slower check compares the indexes with their tables.
    (pages,) = view.db.execute("PRAGMA page_count").fetchone()
    check = "integrity_check" if pages <= _THOROUGH_PAGES else "quick_check"
    if damage := find_damage(view.db, f"{check}(1)"):
        raise damage
    deliveries = summarize(view.db)
    warnings = [*plugin_problems(view.db, view.home), *deliveries.warnings]
    warnings += _tenants_dead_letters(dead_letters_by_tenant(view.db))
    backlog = inbox_backlog(view)
    warnings += backlog.warnings()
    journal = finalize_figures(view.db)
    if journal["quarantined"]:
        advice = "`hookctl journal` says where the bytes are, and what to do."
        message = f"Finalizes in quarantine: {journal['quarantined']}. {advice}"
        warnings.append(Notice(code=FinalizeCode.QUARANTINED.value, message=message))
    confinement, gaps = check_confinement(view)
    warnings += gaps + _check_settings(view.home)
    return HomeStatus(
        home=str(view.home.root),
        owner_pid=home_owner(view.home.root),
        confinement=confinement,
        workers=view.ask(list_workers) or [],
        tasks={str(status): count for status, count in count_tasks(view.db).items()},
        journal=journal,
        inbox=backlog.counts,
        deliveries=deliveries,
        unfinished_installs=unfinished_installations(view.db),
        warnings=warnings,
    )


def check_confinement(view: View) -> tuple[Confinement | None, list[Notice]]:
    try:
        found = view.ask(lambda core: core.services.workers.confinement()) or run_loop(_probe())
    except HookError as error:
        return None, [Notice(code=error.code, message=error.message)]
    return found, [Notice(code=RuntimeCode.UNCONFINED.value, message=gap) for gap in found.missing]


def inbox_backlog(view: View) -> Backlog:
    try:
        tables = view.settings.ingest
    except HookError:
        tables = {}  # `status` warns of that.
    return Backlog(view.db, view.home, tables)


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

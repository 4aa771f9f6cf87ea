"""Gathers the state of a home, with or without its owner."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from hookrun.journal.store.delivery_reports import summarize
from hookrun.journal.store.installations import unfinished_installations
from hookrun.journal.store.lock import home_owner
from hookrun.protocol.codes.runtime import RuntimeCode
from hookrun.protocol.confinement import Confinement
from hookrun.protocol.errors import HookError
from hookrun.protocol.status import HomeStatus, WorkerStatus
from hookrun.protocol.tasks import Notice
from hookrun.supervisor.api.view import View
from hookrun.supervisor.workers.factory import WorkerFactory

if TYPE_CHECKING:
    from hookrun.supervisor.api.host import Host


def gather_status(view: View) -> HomeStatus:
    deliveries = summarize(view.db)
    warnings = list(deliveries.warnings)
    confinement = None
    try:
        confinement = view.ask(lambda host: host.workers.confinement()) or asyncio.run(_probe())
        warnings += [
            Notice(code=RuntimeCode.UNCONFINED.value, message=gap) for gap in confinement.missing
        ]
    except HookError as error:
        warnings.append(Notice(code=error.code, message=error.message))
    return HomeStatus(
        home=str(view.home.root),
        owner_pid=home_owner(view.home.root),
        confinement=confinement,
        workers=view.ask(_workers) or [],
        deliveries=deliveries,
        unfinished_installs=unfinished_installations(view.db),
        warnings=warnings,
    )


async def _workers(host: Host) -> list[WorkerStatus]:
    return host.runtime.workers()


async def _probe() -> Confinement:
    workers = WorkerFactory(require_confinement=False)
    try:
        return await workers.confinement()
    finally:
        await workers.close()

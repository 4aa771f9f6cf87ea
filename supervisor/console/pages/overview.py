"""The first page: does anything need me, and what has happened?"""

import time
from typing import Final

from starlette.responses import Response

from hookrun.supervisor import Client, Task, mask_text
from hookrun.supervisor.console.chart import Chart
from hookrun.supervisor.console.remedies import Remedy, remedy_for
from hookrun.supervisor.console.rendering import task_name
from hookrun.supervisor.console.visit import Page, Visit

_RECENT: Final = 5
_FAILURES_NAMED: Final = 3
_DAY: Final = 24 * 3600
# Somebody asked for these.
_NO_FAILURES: Final = ("host.task_cancelled",)


async def show(visit: Visit) -> Response:
    api, tasks = visit.api, None
    remedies = [remedy_for(concern, visit) for concern in await api.attention()]
    if isinstance(api, Client):
        remedies += _failures(visit, await api.tasks.list(status="error", limit=25, newest=True))
        tasks = (await api.tasks.list(limit=_RECENT, newest=True))[::-1]
    return await visit.page(
        "overview.html",
        "overview",
        urgent=[remedy for remedy in remedies if remedy.urgent],
        notes=[remedy for remedy in remedies if not remedy.urgent],
        tasks=tasks,
        deliveries=(await api.deliveries.list(limit=_RECENT, newest=True))[::-1],
        chart=Chart(await api.activity()),
    )


def _failures(visit: Visit, tasks: list[Task]) -> list[Remedy]:
    """Those of the last day. Nothing ever clears a failed download, so only age can."""
    since = (time.time() - _DAY) * 1000
    remedies = [
        Remedy(
            f"{task_name(task)} failed",
            mask_text(task.error.message),
            "Open",
            visit.link("downloads", task.id),
        )
        for task in reversed(tasks)
        if task.error and task.error.code not in _NO_FAILURES and task.updated_at >= since
    ]
    address = visit.link("downloads", status="error")
    more = Remedy("More downloads have failed", "Each one's page says why.", "Review", address)
    return remedies[:_FAILURES_NAMED] + [more] * (len(remedies) > _FAILURES_NAMED)


PAGES: Final = [Page("/", show)]

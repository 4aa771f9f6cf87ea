"""Downloads: their tasks, the reports that began them, and moves that did not finish."""

from functools import partial
from operator import itemgetter
from typing import Any, Final, get_args

from starlette.responses import Response

from hookrun.supervisor import HookError, RecoveryAction, Timeline
from hookrun.supervisor.console.paging import newest
from hookrun.supervisor.console.visit import Page, Visit

_FILES: Final = 100


async def show_list(visit: Visit) -> Response:
    status, wanted = visit.query("status"), visit.query("find")
    search = {"path" if wanted.startswith("/") else "id_prefix": wanted} if wanted else {}
    rows = await newest(visit, visit.host.tasks.list, status=status, **search)
    chosen = {"status": status, "find": wanted}
    return await visit.page("downloads.html", "downloads", rows=rows, chosen=chosen)


async def show(visit: Visit) -> Response:
    tasks = visit.host.tasks
    task = await tasks.timeline(visit.name())
    try:
        files = await tasks.files(task.id, limit=_FILES + 1, after=visit.number("after"))
    except HookError as error:
        # With a damaged journal, the rest of the page is needed all the more.
        files, visit.problem = [], visit.problem or error
    return await visit.page(
        "download.html",
        "downloads",
        task=task,
        history=_history(task),
        files=files[:_FILES],
        later=files[_FILES - 1].id if len(files) > _FILES else None,
    )


def _history(task: Timeline) -> list[tuple[int, str, Any]]:
    moments: list[tuple[int, str, Any]] = [
        *((step.at, "step", step) for step in task.steps),
        *((entry.created_at, "move", entry) for entry in task.journal),
        *((each.finished_at or each.created_at, "delivery", each) for each in task.deliveries),
    ]
    if task.status == "error":
        moments.append((task.finished_at or task.updated_at, "failure", task.error))
    return sorted(moments, key=itemgetter(0))


async def undo(visit: Visit) -> str:
    await visit.host.undo(visit.name())
    return visit.link("downloads", visit.name(), done="undone")


async def show_reports(visit: Visit) -> Response:
    state = visit.query("state")
    rows = await newest(visit, visit.host.inbox.list, state=state, before=visit.number("before"))
    return await visit.page("reports.html", "downloads", rows=rows, chosen={"state": state})


async def retry(visit: Visit) -> str:
    await visit.host.inbox.retry(visit.number("report"))
    return visit.link("reports", state=visit.query("state"), done="retried")


async def dismiss(visit: Visit) -> str:
    await visit.host.inbox.dismiss(visit.number("report"))
    return visit.link("reports", state=visit.query("state"), done="dismissed")


async def show_journal(visit: Visit) -> Response:
    return await visit.page("journal.html", "downloads", entries=await visit.host.journal.list())


async def show_entry(visit: Visit) -> Response:
    found = await visit.host.journal.explain(visit.name())
    return await visit.page("entry.html", "downloads", entry=found.entry, places=found.places)


async def recover(action: RecoveryAction, visit: Visit) -> str:
    entry = await visit.host.journal.recover(visit.name(), action)
    return visit.link("journal", entry.id, done=entry.state)


PAGES: Final = [
    Page("/downloads", show_list),
    Page("/downloads/{id}", show, {"undo": undo}, {"undone": "The files are back as they were."}),
    Page(
        "/reports",
        show_reports,
        {"retry": retry, "dismiss": dismiss},
        {"retried": "It will be tried again now.", "dismissed": "It is dismissed."},
    ),
    Page("/journal", show_journal),
    Page(
        "/journal/{id}",
        show_entry,
        {action: partial(recover, action) for action in get_args(RecoveryAction)},
        {
            "completed": "The move is finished.",
            "rolled_back": "The download is back where it was.",
            "resolved": "The entry is closed, and no file was touched.",
            "open": "It was tried, and is still unfinished.",
            "quarantined": "It was tried, and is still in quarantine.",
        },
    ),
]

"""Deliveries: filtered, read, and replayed or discarded."""

import time
from typing import Final

from starlette.responses import Response

from hookrun.supervisor import HookError, Replayed
from hookrun.supervisor.console.paging import newest
from hookrun.supervisor.console.visit import Page, Visit

_PAYLOAD_CHARACTERS: Final = 50_000
_SOON_SECONDS: Final = 30
_SUPERSEDED: Final = "another version is installed now; a delivery's own page can send it there"


async def show_list(visit: Visit) -> Response:
    chosen = {name: visit.query(name) for name in ("status", "plugin", "event")}
    rows = await newest(
        visit,
        visit.api.deliveries.list,
        status=chosen["status"],
        plugin_id=chosen["plugin"],
        hook=chosen["event"],
    )
    # A plugin's deliveries outlast it.
    plugins = {each.id for each in await visit.api.plugins.list()} | {chosen["plugin"]}
    return await visit.page(
        "deliveries.html",
        "deliveries",
        rows=rows,
        chosen=chosen,
        plugins=sorted(filter(None, plugins)),
    )


async def replay_all(visit: Visit) -> str:
    plugin = visit.query("plugin")
    _require_all(await visit.api.deliveries.replay(plugin_id=plugin))
    return visit.link("deliveries", plugin=plugin, done="replayed")


async def discard_all(visit: Visit) -> str:
    plugin = visit.query("plugin")
    await visit.api.deliveries.discard(plugin_id=plugin)
    return visit.link("deliveries", status="dead_letter", plugin=plugin, done="emptied")


async def show(visit: Visit) -> Response:
    delivery = await visit.api.deliveries.get(visit.name())
    installed = {each.id: each.version for each in await visit.api.plugins.list()}
    due = (delivery.next_attempt_at or 0) / 1000
    return await visit.page(
        "delivery.html",
        "deliveries",
        delivery=delivery,
        installed=installed.get(delivery.plugin_id),
        under_way=delivery.status == "delivering" or abs(due - time.time()) < _SOON_SECONDS,
        most=_PAYLOAD_CHARACTERS,
    )


async def replay(visit: Visit) -> str:
    replayed = await visit.api.deliveries.replay(visit.name(), upgrade="upgrade" in visit.form)
    _require_all(replayed)
    return visit.link("deliveries", replayed.ids[0], done="replayed")


async def discard(visit: Visit) -> str:
    await visit.api.deliveries.discard(visit.name())
    return visit.link("deliveries", status="dead_letter", done="discarded")


def _require_all(replayed: Replayed) -> None:
    if not replayed.skipped:
        return
    causes = [
        f"{len(each.ids):,} to {each.plugin_id} stayed behind: "
        + (_SUPERSEDED if each.reason == "superseded" else each.message)
        for each in replayed.skipped
    ]
    message = f"{len(replayed.ids):,} replayed. {'. '.join(causes)}."
    raise HookError("host.not_replayable", message)


PAGES: Final = [
    Page(
        "/deliveries",
        show_list,
        {"replay": replay_all, "discard": discard_all},
        {
            "replayed": "They are queued again.",
            "emptied": "They are discarded.",
            "discarded": "It is discarded.",
        },
    ),
    Page(
        "/deliveries/{id}",
        show,
        {"replay": replay, "discard": discard},
        {"replayed": "It is queued again."},
    ),
]

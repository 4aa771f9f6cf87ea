"""Plugins: what each may do and has done, its log, its switch and its settings."""

from typing import Final

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hookrun.supervisor import LogEntry
from hookrun.supervisor.console.chart import Chart
from hookrun.supervisor.console.settings_form import changes_in, fields_of
from hookrun.supervisor.console.visit import Page, Visit

_LOG_LINES: Final = 100


async def show_list(visit: Visit) -> Response:
    usage = {used.plugin_id: used for used in await visit.api.usage()}
    plugins = await visit.api.plugins.list()
    limits = (await visit.api.limits()).to_dict()
    return await visit.page("plugins.html", "plugins", plugins=plugins, usage=usage, limits=limits)


async def show(visit: Visit) -> Response:
    api = visit.api
    plugin = await api.plugins.get(visit.name())
    return await visit.page(
        "plugin.html",
        "plugins",
        plugin=plugin,
        used=next((used for used in await api.usage() if used.plugin_id == plugin.id), None),
        chart=Chart(await api.activity(plugin.id)),
        fields=fields_of(plugin, visit.form),
        entries=await _entries(visit),
    )


async def show_log(visit: Visit) -> Response:
    """The lines that the plugin's page does not have yet."""
    return await visit.html("log.html", entries=await _entries(visit))


async def _entries(visit: Visit) -> list[LogEntry]:
    """Always the latest, so that a page never falls behind a plugin that logs quickly."""
    # Masked, since verbose mode keeps credentials.
    latest = await visit.api.logs.list(visit.name(), limit=_LOG_LINES, redact=True)
    after = visit.number("after") or 0
    return [entry for entry in latest if entry.id > after]


async def enable(visit: Visit) -> str:
    await visit.api.plugins.enable(visit.name())
    return _back(visit, "enabled")


async def disable(visit: Visit) -> str:
    await visit.api.plugins.disable(visit.name())
    return _back(visit, "disabled")


async def release(visit: Visit) -> str:
    if not visit.operator:
        raise HTTPException(403, "Only the operator can lift a quarantine.")
    await visit.api.plugins.release(visit.name())
    return _back(visit, "released")


async def configure(visit: Visit) -> str:
    plugin = await visit.api.plugins.get(visit.name())
    values, unset = changes_in(visit.form, plugin)
    if not (values or unset):
        return _back(visit, "unchanged")
    await visit.api.plugins.configure(plugin.id, values, unset=unset)
    return _back(visit, "saved")


def _back(visit: Visit, done: str) -> str:
    return visit.link("plugins", visit.name(), done=done)


PAGES: Final = [
    Page("/plugins", show_list),
    Page(
        "/plugins/{id}",
        show,
        {"enable": enable, "disable": disable, "release": release, "configure": configure},
        {
            "enabled": "The plugin is on.",
            "disabled": "The plugin is off. Deliveries that were waiting for it can be replayed.",
            "released": "The quarantine is lifted.",
            "saved": "The settings are saved.",
            "unchanged": "No setting was changed.",
        },
    ),
    Page("/plugins/{id}/log", show_log),
]

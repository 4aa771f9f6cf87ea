"""What needs attention, in the console's words, and the page on which it is mended."""

from typing import Final, NamedTuple

from hookrun.supervisor import Concern
from hookrun.supervisor.console.rendering import counted
from hookrun.supervisor.console.visit import Visit

_DEAD_LETTER: Final = "plugin.post.dead_letter"
_PAUSED: Final = "plugin.post.retryable"
_REFUSED: Final = "plugin.post.admission_rejected"
_UNSET: Final = "host.config_incomplete"
_QUARANTINED: Final = "plugin.finalize.recovery_quarantined"
_PLUGIN_QUARANTINED: Final = "host.plugin_quarantined"
_UNCONFINED: Final = "host.confinement_unavailable"
# A title, and the state of the reports that it is about.
_REPORTS: Final = {
    "host.ingest.reports_failed": ("Reports from a downloader have failed", "failed"),
    "host.ingest.reports_waiting": ("Reports from a downloader are held up", "waiting"),
}


class Remedy(NamedTuple):
    title: str
    advice: str
    button: str | None = None
    address: str | None = None
    # False for what may be worth knowing, but cannot be mended.
    urgent: bool = True


def remedy_for(concern: Concern, visit: Visit) -> Remedy:
    if concern.plugin_id:
        return _of_plugin(concern, concern.plugin_id, visit)
    if concern.tenant:
        title = f"{counted(concern.count, 'delivery')} failed in the tenant {concern.tenant}"
        address = visit.top.of_tenant(concern.tenant)("deliveries", status="dead_letter")
        return Remedy(title, "Mend the cause and replay, or else discard.", "Review", address)
    if concern.code == _DEAD_LETTER:
        title = f"{counted(concern.count, 'delivery')} failed in other tenants"
        return Remedy(title, "The list of tenants has the counts.", "Tenants", visit.top("tenants"))
    if concern.code in (_PAUSED, _PLUGIN_QUARANTINED):
        return Remedy("Other tenants have trouble too", concern.message)
    if concern.code == _QUARANTINED:
        advice = "Files changed while they were being moved. Nothing more happens until you choose."
        return Remedy("A move is in quarantine", advice, "Review", visit.top("journal"))
    if concern.code in _REPORTS:
        title, state = _REPORTS[concern.code]
        advice = "Their downloads are still where they were. Each report says why."
        return Remedy(title, advice, "Review", visit.top("reports", state=state))
    if concern.code == _UNCONFINED:
        return Remedy("Plugins are less confined here", concern.message, urgent=False)
    return Remedy("The home needs mending", concern.message)


def _of_plugin(concern: Concern, plugin: str, visit: Visit) -> Remedy:
    link, name, deliveries = visit.link, plugin, counted(concern.count, "delivery")
    if concern.tenant:
        link, name = visit.top.of_tenant(concern.tenant), f"{plugin} of the tenant {concern.tenant}"
    if concern.code == _DEAD_LETTER:
        address = link("deliveries", status="dead_letter", plugin=plugin)
        advice = "There will be no more attempts. Mend the cause and replay, or else discard."
        return Remedy(f"{deliveries} to {name} failed", advice, "Review", address)
    if concern.code == _PAUSED:
        address = link("deliveries", status="pending", plugin=plugin)
        advice = f"It is paused with {deliveries} waiting, and will be tried again by itself."
        return Remedy(f"{name} keeps failing", advice, "See why", address)
    if concern.code == _REFUSED:
        return Remedy(f"The queue of {name} has been full", concern.message, urgent=False)
    if concern.code == _UNSET:
        advice = "A setting that it requires has no value."
        address = f"{link('plugins', plugin)}#settings"
        return Remedy(f"{name} is not set up", advice, "Set it up", address)
    return Remedy(f"{name} cannot run", concern.message, "Open", link("plugins", plugin))

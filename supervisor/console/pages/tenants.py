"""The lists of tenants and of nodes."""

from typing import Final

from starlette.responses import Response

from hookrun.supervisor.console.paging import ROWS
from hookrun.supervisor.console.visit import Page, Visit


async def show_tenants(visit: Visit) -> Response:
    """From the name `start`, or from behind the name `after`."""
    tenants, start = visit.host.tenants, visit.query("start")
    found = await tenants.list(after=visit.request.query_params.get("after", start), limit=ROWS + 1)
    if start and (first := await tenants.get(start)):
        found.insert(0, first)
    later = found[ROWS - 1].name if len(found) > ROWS else None
    return await visit.page("tenants.html", "tenants", tenants=found[:ROWS], later=later)


async def show_nodes(visit: Visit) -> Response:
    return await visit.page("nodes.html", "nodes", nodes=await visit.host.nodes())


PAGES: Final = [Page("/tenants", show_tenants), Page("/nodes", show_nodes)]

"""One bounded cycle over unfinished installs, and the verdict that opens the start-up gate."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from hookrun.journal.store.installations import PluginKey
from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import id_of
from hookrun.protocol.plugins import Outcome, PackageRecovery, Recovered

Cursor = tuple[str, str]
# Takes a plugin's key and an installation id.
Recover = Callable[[str, str], Awaitable[Outcome]]


class Pages(Protocol):
    async def page(self, after: Cursor | None, size: int) -> Any:
        """Unfinished installations. The caller validates what it gets."""


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    plugin_id: PluginKey
    installation_id: str
    state: Literal["queued", "staged", "activating"]


class Page(Struct, frozen=True, forbid_unknown_fields=True):
    rows: list[Row]
    truncated: bool
    cursor: Cursor | None


def checked_page(raw: Any, after: Cursor | None, size: int) -> Page:
    """A bad page fails whole, before any of its rows is acted on."""
    try:
        page = msgspec.convert(raw, Page)
    except msgspec.ValidationError as error:
        raise _bad_page(str(error)) from None
    keys = [(row.plugin_id, row.installation_id) for row in page.rows]
    if len(keys) > size:
        raise _bad_page(f"it has more than {size} rows")
    if any(key <= before for before, key in zip([after or ("", ""), *keys], keys, strict=False)):
        raise _bad_page("its rows are not in increasing order")
    if page.truncated != (page.cursor is not None):
        raise _bad_page("it must have a cursor if it is truncated, and only then")
    if page.cursor is not None and keys[-1:] != [page.cursor]:
        raise _bad_page("its cursor is not its last row")
    return page


async def _unnamed(key: str) -> None:
    return None


async def recover_packages(
    repository: Pages,
    recover: Recover,
    *,
    pages: int,
    page_size: int,
    tenant_named: Callable[[str], Awaitable[str | None]] = _unnamed,
) -> PackageRecovery:
    async def read(after: Cursor | None, size: int) -> Page:
        return checked_page(await repository.page(after, size), after, size)

    outcomes = []
    cursor = None
    for _ in range(pages):
        page = await read(cursor, page_size)
        for row in page.rows:
            outcome = await recover(row.plugin_id, row.installation_id)
            outcomes.append(
                Recovered(
                    plugin_id=id_of(row.plugin_id),
                    installation_id=row.installation_id,
                    outcome=outcome,
                    tenant=await tenant_named(row.plugin_id),
                )
            )
        if (cursor := page.cursor) is None:
            break
    # From the start again: work may have appeared behind the cursor.
    probe = await read(None, 1)
    manual = any(row.outcome == "manual_required" for row in outcomes)
    return PackageRecovery(
        outcomes=outcomes,
        truncated=cursor is not None,
        remaining=id_of(probe.rows[0].plugin_id) if probe.rows else None,
        remaining_tenant=await tenant_named(probe.rows[0].plugin_id) if probe.rows else None,
        safe_to_admit=cursor is None and not probe.rows and not manual,
    )


def _bad_page(fault: str) -> HookError:
    return HookError(
        InstallCode.GATE_SHUT,
        f"A page of unfinished installs is malformed: {fault}. `hookctl status` lists"
        " them, and `hookctl plugins abandon ID` gives one up.",
    )

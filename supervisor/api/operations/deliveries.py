"""`host.deliveries`"""

import builtins
from collections.abc import AsyncIterator
from typing import Annotated, Any

from msgspec import Meta

from hookrun.protocol.codes import Reason
from hookrun.protocol.deliveries import (
    Delivery,
    DeliveryStatus,
    DeliverySummary,
    Drained,
    Rejection,
    Replayed,
)
from hookrun.protocol.dto import UnixMs
from hookrun.protocol.tasks import TaskId
from hookrun.supervisor.api.operations.declare import Mode, Namespace, operation, report, stream
from hookrun.supervisor.api.operations.signature import Limit

# No lone surrogates: SQLite cannot be given them.
Name = Annotated[str, Meta(pattern=r"\A[^\ud800-\udfff]*\Z", description="valid Unicode text")]
Key = Annotated[
    Name,
    Meta(min_length=1, max_length=256, description="valid Unicode text of 1 to 256 characters"),
]


def _named(ids: str | list[str] | None) -> tuple[str, ...] | None:
    return None if ids is None else (ids,) if isinstance(ids, str) else tuple(ids)


class Deliveries(Namespace[Mode]):
    @report
    def list(
        self,
        *,
        plugin_id: Name | None = None,
        task_id: TaskId | None = None,
        status: DeliveryStatus | None = None,
        hook: Name | None = None,
        reason: Reason | None = None,
        since: UnixMs | None = None,
        until: UnixMs | None = None,
        after: str | None = None,
        before: str | None = None,
        limit: Limit | None = None,
        newest: bool = False,
    ) -> builtins.list[Delivery]:
        """Oldest first. `since` and `until` bound `created_at`; `after` is a delivery's id.

        With `newest` they are the last `limit` of those that match, and not the first;
        `before` pages back.
        """
        from hookrun.journal.store.delivery_reports import DeliveryFilter, list_deliveries

        wanted = DeliveryFilter(
            tenant=self._prefix,
            plugin_id=plugin_id,
            task_id=task_id,
            status=status,
            hook=hook,
            reason=reason,
            since=since,
            until=until,
        )
        return list_deliveries(
            self._view.db, wanted, after=after, before=before, limit=limit or -1, newest=newest
        )

    @report
    def get(self, delivery_id: Name) -> Delivery:
        from hookrun.journal.store.delivery_reports import require_delivery

        return require_delivery(self._view.db, self._prefix, delivery_id)

    @report
    def summary(self) -> DeliverySummary:
        """Counts for the tenant and for each of its plugins, and what needs an operator."""
        from hookrun.journal.store.delivery_reports import summarize

        return summarize(self._view.db, self._prefix)

    @report
    def rejections(self, *, plugin_id: Name | None = None) -> builtins.list[Rejection]:
        """The post-hook calls that a full queue refused, counted by day."""
        from hookrun.journal.store.delivery_tombstones import list_rejections

        return list_rejections(self._view.db, plugin_id) if self._tenant is None else []

    @operation
    async def drain(self, timeout: Annotated[float, Meta(gt=0)] | None = None) -> Drained:
        """Return once nothing is due or running. Retries that lie ahead are not waited for.

        The host's own drain covers every tenant.
        """
        return await self._core.events.drain(self._tenant, timeout)

    @operation
    async def replay(
        self,
        ids: Name | builtins.list[Name] | None = None,
        *,
        plugin_id: Name | None = None,
        task_id: TaskId | None = None,
        reason: Reason | None = None,
        since: UnixMs | None = None,
        until: UnixMs | None = None,
        upgrade: bool = False,
    ) -> Replayed:
        """Make the dead letters that match pending again, under the same ids.

        `upgrade` lets those of another version go to the one installed now, as new deliveries.
        """
        from hookrun.journal.store.delivery_reports import DeliveryFilter

        wanted = DeliveryFilter(
            tenant=self._prefix,
            plugin_id=plugin_id,
            task_id=task_id,
            reason=reason,
            since=since,
            until=until,
        )
        return await self._core.events.replay(
            await self._registry(), _named(ids), wanted, upgrade=upgrade
        )

    @operation
    async def discard(
        self,
        ids: Name | builtins.list[Name] | None = None,
        *,
        plugin_id: Name | None = None,
        task_id: TaskId | None = None,
        reason: Reason | None = None,
        since: UnixMs | None = None,
        until: UnixMs | None = None,
    ) -> int:
        """Remove the dead letters that match, for good, and return how many there were."""
        from hookrun.journal.store.delivery_reports import DeliveryFilter

        wanted = DeliveryFilter(
            tenant=self._prefix,
            plugin_id=plugin_id,
            task_id=task_id,
            reason=reason,
            since=since,
            until=until,
        )
        return await self._core.events.discard(_named(ids), wanted)

    @operation
    async def enqueue(
        self, command_id: Name, args: Any = None, *, key: Key | None = None
    ) -> Delivery:
        """Run a plugin's command at least once. Repeating a `key` returns the first delivery."""
        return await self._core.events.enqueue(await self._registry(), command_id, args, key)

    @stream
    async def watch(
        self, *, plugin_id: Name | None = None, task_id: TaskId | None = None, history: bool = False
    ) -> AsyncIterator[Delivery]:
        """Each delivery as it is delivered, fails an attempt or becomes a dead letter.

        It starts at the first iteration, or with `history` at the oldest outcome still stored.
        """
        outcomes = self._core.events.watchers.outcomes
        async for item in outcomes(self._prefix, 0 if history else None, plugin_id, task_id):
            if isinstance(item, Delivery):
                yield item

    @stream
    async def _outcomes(
        self,
        *,
        plugin_id: Name | None = None,
        task_id: TaskId | None = None,
        history: bool = False,
        after: int | None = None,
    ) -> AsyncIterator[Delivery | int]:
        """`watch`, with the numbers that `after` takes, for a client that outlives its owner."""
        start = 0 if history and after is None else after
        async for item in self._core.events.watchers.outcomes(
            self._prefix, start, plugin_id, task_id
        ):
            yield item

"""One attempt at one delivery: may it run, with what, and what does its ending mean."""

import logging
from collections.abc import Callable, Set
from functools import partial

from hookrun.journal.store.deliveries import Recipient
from hookrun.journal.store.delivery_claims import LeasedDelivery
from hookrun.journal.store.delivery_leases import Settlement
from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.protocol.codes import Fault, HostCode, Reason, RuntimeCode
from hookrun.protocol.errors import HookError, exhaustion
from hookrun.protocol.manifest.model import GRANTABLE
from hookrun.supervisor import tracing
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.spec import EventSpec, Send
from hookrun.supervisor.logs.credentials import mask_text
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance

_logger = logging.getLogger("hookrun.delivery")


def recipient(instance: Instance) -> Recipient:
    plugin = instance.plugin
    # A receipt keeps both for replay, so names that mean nothing are left out.
    known = GRANTABLE if plugin.manifest.is_motrix else plugin.permissions
    return Recipient(
        key=instance.key,
        version=plugin.version,
        digest=plugin.digest,
        generation=plugin.generation,
        required=known.intersection(plugin.manifest.permissions),
        permissions=known & plugin.permissions,
    )


def obstacle(plugin: InstalledPlugin, required: Set[str] = frozenset()) -> Reason | None:
    """What keeps the plugin from receiving anything, if something does."""
    if plugin.quarantined:
        return Reason.QUARANTINED
    if not plugin.enabled:
        return Reason.DISABLED
    if not plugin.configured:
        return Reason.UNCONFIGURED
    if not (plugin.runnable and required <= plugin.permissions):
        return Reason.PERMISSION_REVOKED
    return None


class Attempts:
    def __init__(
        self,
        spec_of: Callable[[str, bool], EventSpec],
        policy: DeliveryPolicy,
        clock: Clock,
        jitter: Callable[[], float],
    ) -> None:
        self._spec_of = spec_of
        self._policy = policy
        self._clock = clock
        self._jitter = jitter

    def prepare(self, row: LeasedDelivery, instance: Instance) -> Send | Reason:
        """How to make the attempt, or why it can never be made."""
        plugin = instance.plugin
        if row.emitted:  # It is owed to whichever version is installed.
            handles, required = row.hook in plugin.manifest.subscriptions, []
        else:
            handles = (plugin.version, plugin.digest) == (row.version, row.digest)
            required = row.required.split()
        if not handles:
            return Reason.IDENTITY_MISSING
        if reason := obstacle(plugin, set(required)):
            return reason
        # A later grant never widens what an earlier event may do.
        permissions = plugin.permissions.intersection(row.permissions.split())
        try:
            return self._spec_of(row.hook, row.emitted).prepare(row, instance, permissions)
        except (ValueError, RecursionError):
            return Reason.MALFORMED

    async def make(
        self, row: LeasedDelivery, instance: Instance, send: Send
    ) -> tuple[Settlement, HookError | None]:
        if (tracer := tracing.tracer()) is None:
            return await self._make(row, instance, send)
        # The scheduler's context is that of whatever started it, which this is no part of.
        with tracing.under(None), tracer.start_as_current_span(f"deliver {row.hook}") as span:
            settlement, error = await self._make(row, instance, send)
            attributes: tracing.Attributes = {
                "plugin.id": instance.id,
                "tenant": instance.tenant.name,
                "delivery.id": row.id,
                "delivery.attempt": row.attempts + 1,
                "delivery.status": settlement.status,
            }
            failed = error and settlement.status != "delivered"
            tracing.describe(span, attributes, error.code if error and failed else None)
            return settlement, error

    async def _make(
        self, row: LeasedDelivery, instance: Instance, send: Send
    ) -> tuple[Settlement, HookError | None]:
        try:
            await send()
        except Exception as raised:
            error = raised if isinstance(raised, HookError) else _unexpected(row, raised)
            about = {"command": row.command_id} if row.command_id else {"delivery": row.id}
            instance.log.failure(row.hook, error, error.task_id, **about)
            return self._after(row, instance, error), error
        return Settlement(row.seq, "delivered", row.attempts + 1, unix_ms(self._clock)), None

    def _after(self, row: LeasedDelivery, instance: Instance, error: HookError) -> Settlement:
        now, attempts = unix_ms(self._clock), row.attempts + 1
        message = mask_text(error.message)
        settled = partial(Settlement, row.seq, at_ms=now, code=error.code, message=message)
        match error.fault:
            case Fault.HOST if error.code == RuntimeCode.SHUTTING_DOWN or not instance.admitting:
                # It was only interrupted, which is nothing to tell an operator.
                return Settlement(row.seq, "pending", row.attempts, now)
            case Fault.HOST:
                return settled("pending", row.attempts)
            case Fault.VERDICT:
                return settled("delivered", attempts)
            case Fault.CALLER:
                altered = error.code == RuntimeCode.IDENTITY_CHANGED
                reason = Reason.IDENTITY_MISSING if altered else Reason.MALFORMED
                return settled("dead_letter", attempts, reason=reason)
        if attempts >= self._policy.attempts:
            return settled("dead_letter", attempts, reason=Reason.ATTEMPTS_EXHAUSTED)
        asked = min(error.details.get("retry_after_ms", 0) / 1000, self._policy.max_delay)
        delay = max(self._policy.retry_delay(attempts, self._jitter()), asked)
        return settled("pending", attempts, retry_at=now + ms(delay))


def _unexpected(row: LeasedDelivery, error: Exception) -> HookError:
    if ran_out := exhaustion(error):
        return ran_out
    _logger.error("delivery %s failed inside hookrun", row.id, exc_info=error)
    return HookError(HostCode.INTERNAL, f"{error!r}. This is a bug in hookrun.")

"""One attempt at one delivery: may it run, with what, and what does its ending mean."""

import logging
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from functools import partial
from typing import Any, Final, Protocol

import msgspec

from hookrun.journal.store.delivery_leases import LeasedDelivery, Settlement
from hookrun.journal.store.delivery_policy import DeliveryPolicy, ms
from hookrun.protocol.codes import CommandCode, HookCode, HostCode, Reason, RuntimeCode, StorageCode
from hookrun.protocol.dto import PostHook, PostHookEvent
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.events.recipients import standing
from hookrun.supervisor.logs.credentials import mask_text
from hookrun.supervisor.registry import InstalledPlugin

_logger = logging.getLogger("hookrun.delivery")
_read_event: Final = msgspec.json.Decoder(PostHookEvent).decode
_read_metadata: Final = msgspec.json.Decoder(dict[str, Any]).decode


class Carrier(Protocol):
    """Takes a delivery into a plugin's lane, and returns after the guest has."""

    async def post_hook(
        self,
        plugin: InstalledPlugin,
        hook: PostHook,
        event: PostHookEvent,
        permissions: frozenset[str],
        metadata: dict[str, Any],
    ) -> object: ...

    async def command(
        self, plugin: InstalledPlugin, command_id: str, args: Any, permissions: frozenset[str]
    ) -> object: ...

    async def vet(self, plugin: InstalledPlugin, command_id: str, args: Any) -> bytes:
        """The arguments as JSON, if the plugin has the command and it accepts them."""


class Setback(Enum):
    """Endings that are not the plugin's fault. They use no attempt and trip no breaker."""

    # A policy change cut it short.
    INTERRUPTED = auto()
    SHUTDOWN = auto()
    # The host had no room to run it.
    CROWDED = auto()
    STORAGE = auto()


# Any other code is a failure of the plugin's, and is retried.
MEANING: Final[dict[str, Setback | Reason]] = {
    RuntimeCode.SHUTTING_DOWN: Setback.SHUTDOWN,
    RuntimeCode.GENERATION_STALE: Setback.INTERRUPTED,
    RuntimeCode.ADMISSION_CLOSED: Setback.INTERRUPTED,
    RuntimeCode.CAP_EXCEEDED: Setback.CROWDED,
    RuntimeCode.QUEUE_FULL: Setback.CROWDED,
    RuntimeCode.QUEUE_TIMEOUT: Setback.CROWDED,
    RuntimeCode.UNCONFINED: Setback.CROWDED,
    RuntimeCode.WORKER_LOST: Setback.CROWDED,
    **dict.fromkeys(StorageCode, Setback.STORAGE),
    RuntimeCode.IDENTITY_CHANGED: Reason.IDENTITY_MISSING,
    HookCode.INPUT_INVALID: Reason.MALFORMED,
    CommandCode.ARGS_INVALID: Reason.MALFORMED,
    CommandCode.ARGS_TOO_LARGE: Reason.MALFORMED,
}

Send = Callable[[], Awaitable[object]]


class Attempts:
    def __init__(
        self,
        carrier: Carrier,
        settled: Callable[[str], Awaitable[object]],
        policy: DeliveryPolicy,
        clock: Clock,
        jitter: Callable[[], float],
    ) -> None:
        # Returns once no policy change of that plugin is under way.
        self.settled = settled
        self._carrier = carrier
        self._policy = policy
        self._clock = clock
        self._jitter = jitter

    def prepare(self, row: LeasedDelivery, plugin: InstalledPlugin | None) -> Send | Reason:
        """How to make the attempt, or why it can never be made."""
        if plugin is None or (plugin.version, plugin.digest) != (row.version, row.digest):
            # An upgrade or an uninstall retires rows with its own reason. This one was overlooked.
            return Reason.IDENTITY_MISSING
        if reason := standing(plugin, set(row.required.split())):
            return reason
        # A later grant never widens what an earlier event may do.
        permissions = plugin.permissions.intersection(row.permissions.split())
        try:
            if row.hook == "command":
                command_id, args = row.command_id or "", msgspec.json.decode(row.payload)
                return partial(self._carrier.command, plugin, command_id, args, permissions)
            event, metadata = _read_event(row.payload), _read_metadata(row.metadata)
        except (ValueError, RecursionError):
            return Reason.MALFORMED
        if event.delivery.id != row.id or (event.error is None) == (row.hook == "onError"):
            return Reason.MALFORMED
        if row.task_created_at != event.task.created_at:
            metadata = {}  # Its task was removed, and the id may be another's by now.
        return partial(self._carrier.post_hook, plugin, row.hook, event, permissions, metadata)

    async def make(self, row: LeasedDelivery, send: Send) -> tuple[Settlement, HookError | None]:
        try:
            await send()
        except HookError as error:
            return self._after(row, error), error
        except Exception as bug:
            _logger.exception("delivery %s failed inside hookrun", row.id)
            internal = HookError(HostCode.INTERNAL, f"{bug!r}. This is a bug in hookrun.")
            return self._after(row, internal), internal
        return Settlement(row.seq, "delivered", row.attempts + 1, unix_ms(self._clock)), None

    def _after(self, row: LeasedDelivery, error: HookError) -> Settlement:
        now, attempts = unix_ms(self._clock), row.attempts + 1
        meaning = MEANING.get(error.code)
        if meaning in (Setback.INTERRUPTED, Setback.SHUTDOWN, Setback.STORAGE):
            return Settlement(row.seq, "pending", row.attempts, now)
        message = mask_text(error.message)
        settled = partial(Settlement, row.seq, at_ms=now, code=error.code, message=message)
        if isinstance(meaning, Setback):
            return settled("pending", row.attempts)
        if meaning or attempts >= self._policy.attempts:
            return settled("dead_letter", attempts, reason=meaning or Reason.ATTEMPTS_EXHAUSTED)
        asked = min(error.details.get("retry_after_ms", 0) / 1000, self._policy.max_delay)
        delay = max(self._policy.retry_delay(attempts, self._jitter()), asked)
        return settled("pending", attempts, retry_at=now + ms(delay))

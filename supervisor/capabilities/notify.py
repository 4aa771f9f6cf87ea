"""`notify`: a message for the user, to the notifier and `notify.urls`, or else the plugin's log."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import asdict

from hookrun.protocol.calls.notify import Notification, Show
from hookrun.protocol.codes import CapabilityCode, HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import LogLevel
from hookrun.supervisor.capabilities.notify_urls import NotifyUrls
from hookrun.supervisor.runtime.capability import Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import CALLER, Invocation
from hookrun.supervisor.tools.threads import Threads

Notifier = Callable[[Notification], object]

_LEVELS: dict[str | None, LogLevel] = {"warning": "warn", "error": "error"}

_logger = logging.getLogger("hookrun.notify")


def notify_capabilities(
    notifier: Notifier | None, urls: NotifyUrls | None
) -> list[Capability[Any]]:
    if notifier is not None and not callable(notifier):
        raise HookError(HostCode.INVALID_ARGUMENT, "notifier: it must be a function")

    async def hand_over(caller: Invocation, args: Show) -> None:
        if notifier is not None:
            await _call_notifier(notifier, caller, args)
        if urls is not None:
            await urls.send(caller, args)

    async def show(caller: Invocation, args: Show, _: bytes | None) -> None:
        if notifier is None and urls is None:
            _log(caller, args)
            return
        # It outlasts a guest that did not await it, but not the guest's deadline.
        handing_over = asyncio.create_task(hand_over(caller, args))
        caller.on_close(handing_over.cancel)
        await handing_over

    return [Capability("notify.show", Show, show, permission="notify", cancellable=False)]


def _thread(_: Instance) -> Threads:
    return Threads(1)


def _log(caller: Invocation, args: Show) -> None:
    # Not "body", which the log takes for an HTTP body and leaves out.
    fields = {"title": args.title, "text": args.body}
    caller.instance.log.guest(
        _LEVELS.get(args.icon, "info"),
        "notify.show",
        msgspec.Raw(msgspec.json.encode(fields)),
        task_id=caller.subject,
        invocation_id=caller.id,
    )


async def _call_notifier(notifier: Notifier, caller: Invocation, args: Show) -> None:
    notification = Notification(plugin_id=caller.plugin.id, task_id=caller.subject, **asdict(args))
    CALLER.set(caller)
    try:
        await caller.instance.part(_thread).call(notifier, notification)
    except Exception as error:
        if isinstance(error, HookError) and error.code == HostCode.EXHAUSTED:
            raise
        _logger.exception("the notifier failed for %s", caller.plugin.id)
        raise HookError(CapabilityCode.NOTIFIER_FAILED, "the host could not show it") from None

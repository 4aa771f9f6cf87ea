"""What an embedder may put in place of the defaults."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    import httpx

    from hookrun.journal.effects.seam import Effects
    from hookrun.protocol.calls.notify import Notification
    from hookrun.supervisor.app.declarations import App
    from hookrun.supervisor.clock import Clock
    from hookrun.supervisor.net.policy import Resolver


class Adapters(TypedDict, total=False):
    # The application's own hooks, events and functions.
    app: App
    # Python functions that guests may call, by ids such as "app.orders.get".
    commands: Mapping[str, Callable[[Any], Any]]
    # Whether a URL may be downloaded, be it the user's or a plugin's.
    source_policy: Callable[[str], bool]
    # Shows what plugins pass to `notify.show`. Without one, that goes to the plugin's log.
    notifier: Callable[[Notification], object]
    http_transport: httpx.AsyncBaseTransport
    resolver: Resolver
    clock: Clock
    # The factor, from 0.75 to 1.25, by which a retry's delay is multiplied.
    jitter: Callable[[], float]
    # Every file action and commit. Crash drills wrap it.
    effects: Effects


def check_keywords(adapters: Adapters) -> None:
    if unknown := adapters.keys() - Adapters.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

"""hookrun's public API. Every module below this package is private.

Names load on first use, so that a blocking client never pays for asyncio or the runtime.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hookrun.supervisor.api.blocking import BlockingSupervisor as BlockingSupervisor
    from hookrun.supervisor.api.blocking_client import BlockingClient as BlockingClient
    from hookrun.supervisor.api.blocking_client import connect_blocking as connect_blocking
    from hookrun.supervisor.api.client import Client as Client
    from hookrun.supervisor.api.client import connect as connect
    from hookrun.supervisor.api.results import *  # noqa: F403
    from hookrun.supervisor.api.supervisor import Supervisor as Supervisor
else:
    _FORMS = {
        "Supervisor": "supervisor",
        "BlockingSupervisor": "blocking",
        "Client": "client",
        "connect": "client",
        "BlockingClient": "blocking_client",
        "connect_blocking": "blocking_client",
    }

    def __getattr__(name: str) -> Any:
        if name in _FORMS:
            return getattr(import_module(f"{__name__}.api.{_FORMS[name]}"), name)
        # `from hookrun.supervisor import clock` asks here first, and must not load anything.
        if name[0].isupper() or name == "__all__":
            results = import_module(f"{__name__}.api.results")
            if name == "__all__":
                return [*_FORMS, *results.__all__]
            if name in results.__all__:
                return getattr(results, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""hookrun's public API. Every module below this package is private.

Names load on first use, so that a blocking client never pays for asyncio or the runtime.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hookrun.protocol.errors import HookError as HookError
    from hookrun.supervisor.api.blocking import BlockingSupervisor as BlockingSupervisor
    from hookrun.supervisor.api.blocking_client import connect_blocking as connect_blocking
    from hookrun.supervisor.api.client import connect as connect
    from hookrun.supervisor.api.supervisor import Supervisor as Supervisor

_MODULES = {
    "HookError": "protocol.errors",
    "Supervisor": "supervisor.api.supervisor",
    "BlockingSupervisor": "supervisor.api.blocking",
    "connect": "supervisor.api.client",
    "connect_blocking": "supervisor.api.blocking_client",
}
__all__ = ["BlockingSupervisor", "HookError", "Supervisor", "connect", "connect_blocking"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"hookrun.{_MODULES[name]}"), name)

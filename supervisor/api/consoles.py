"""Gives any form of the API its console, which itself knows only the asyncio form."""

import inspect
from collections.abc import Awaitable, Callable, Collection
from importlib.util import find_spec
from typing import Any, Final, NoReturn

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.operations.declare import Arguments, Channel, Declared

AsgiApp = Callable[[Any, Any, Any], Awaitable[None]]

_EXTRA: Final = ("itsdangerous", "jinja2", "starlette", "uvicorn")
_CALLS_AT_ONCE: Final = 8


def make_console(
    channel: Channel, tenant: str | None, token: str | None, hosts: Collection[str] | None
) -> AsgiApp:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        advice = f"The console needs {', '.join(missing)}. Run: pip install 'hookrun[console]'"
        raise HookError(HostCode.EXTRA_MISSING, advice)
    from hookrun.supervisor.api.client import Client
    from hookrun.supervisor.console.application import Console

    host = Client(channel if inspect.iscoroutinefunction(channel.call) else _Awaited(channel))
    return Console(host if tenant is None else host.tenant(tenant), token, hosts)


class _Awaited:
    """A blocking channel, for an event loop."""

    def __init__(self, channel: Channel) -> None:
        from hookrun.supervisor.tools.threads import Threads

        self._channel = channel
        self._threads = Threads(_CALLS_AT_ONCE)

    async def call(self, declared: Declared, arguments: Arguments) -> Any:
        return await self._threads.run(self._channel.call, declared, arguments)

    def iterate(self, *_: object) -> NoReturn:
        raise HookError(HostCode.MISUSE, "the console neither watches nor runs hooks")

    run = iterate

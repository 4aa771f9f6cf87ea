"""Threads for blocking work that a plugin can cause, so that it fills its own and nobody else's."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from hookrun.protocol.codes import RuntimeCode
from hookrun.protocol.errors import HookError

T = TypeVar("T")


class Threads:
    def __init__(self, per_plugin: int) -> None:
        self._pools: defaultdict[str | None, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(per_plugin, thread_name_prefix="hookrun-plugin")
        )
        self._closed = False

    async def run(self, plugin_id: str | None, work: Callable[..., T], *args: Any) -> T:
        """Cancelling this withdraws work that has not begun, and abandons work that has."""

        def unless_closed() -> T:
            if self._closed:
                raise _shutting_down()
            try:
                return work(*args)
            except StopIteration as error:  # An asyncio future cannot hold it, and never ends.
                raise RuntimeError("a function raised StopIteration") from error

        if self._closed:
            raise _shutting_down()
        pool = self._pools[plugin_id]
        return await asyncio.wrap_future(pool.submit(copy_context().run, unless_closed))

    async def call(self, plugin_id: str, function: Callable[[T], Any], argument: T) -> Any:
        """Call one of the application's functions, which may be async, or may block."""
        if inspect.iscoroutinefunction(function):
            return await function(argument)
        result = await self.run(plugin_id, function, argument)
        return await result if inspect.isawaitable(result) else result

    def close(self) -> None:
        self._closed = True
        for pool in self._pools.values():
            pool.shutdown(wait=False)


def _shutting_down() -> HookError:
    return HookError(RuntimeCode.SHUTTING_DOWN, "the host is shutting down")

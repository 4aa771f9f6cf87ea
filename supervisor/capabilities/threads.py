"""Threads for blocking work that a plugin can cause, so that it fills its own and nobody else's."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    def __init__(self, per_plugin: int) -> None:
        self._pools: defaultdict[str | None, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(per_plugin, thread_name_prefix="hookrun-plugin")
        )

    async def run(self, plugin_id: str | None, work: Callable[..., T], *args: Any) -> T:
        """Cancelling this withdraws work that has not begun, and abandons work that has."""
        return await asyncio.wrap_future(
            self._pools[plugin_id].submit(copy_context().run, work, *args)
        )

    async def call(self, plugin_id: str, function: Callable[[T], Any], argument: T) -> Any:
        """Call one of the application's functions, which may be async, or may block."""
        if inspect.iscoroutinefunction(function):
            return await function(argument)
        result = await self.run(plugin_id, function, argument)
        return await result if inspect.isawaitable(result) else result

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

"""Having the application stop whatever still writes to a download."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.clock import Clock


async def quiesce(callback: Callable[[], object], seconds: float, clock: Clock) -> None:
    """Fails closed: a writer that is not known to have stopped may still be writing."""
    call = asyncio.create_task(_call(callback))
    if not await _finishes_within(call, seconds, clock):
        raise _failed(f"did not return within {seconds:g} s (finalize.quiesce_timeout)")
    if call.cancelled():
        raise _failed("was cancelled")
    if error := call.exception():
        raise _failed(f"raised {error!r}") from error


async def _finishes_within(work: asyncio.Task[None], seconds: float, clock: Clock) -> bool:
    """Cancels late work without waiting for it, since it may ignore that too."""
    expired = asyncio.get_running_loop().create_future()
    timer = clock.call_later(seconds, partial(expired.set_result, None))
    try:
        await asyncio.wait([work, expired], return_when=asyncio.FIRST_COMPLETED)
        return work.done()
    finally:
        timer.cancel()
        work.cancel()


async def _call(callback: Callable[[], object]) -> None:
    result = callback() if inspect.iscoroutinefunction(callback) else await _in_thread(callback)
    if inspect.isawaitable(result):
        await result


async def _in_thread(callback: Callable[[], object]) -> object:
    """A daemon and not a pool's thread: one that hangs must hold up neither work nor exit."""
    future: Future[object] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(callback())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="hookrun-quiesce", daemon=True).start()
    return await asyncio.wrap_future(future)


def _failed(how: str) -> HookError:
    message = f"`quiesce` {how}, so nothing was moved. Stop the download, then finalize again."
    return HookError(FinalizeCode.QUIESCE_FAILED, message)

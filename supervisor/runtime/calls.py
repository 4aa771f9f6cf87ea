"""The capability calls of one open entry."""

import asyncio
import io
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import msgspec

from hookrun.protocol import limits
from hookrun.protocol.codes import CapabilityCode, Fault, HostCode
from hookrun.protocol.errors import HookError, as_shortage
from hookrun.protocol.framing import FrameError
from hookrun.protocol.messages import CancelCall, CapabilityCall, Chunk, Refusal, Reply
from hookrun.protocol.text import clipped
from hookrun.supervisor.runtime.capability import Attached, CapabilityTable
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.workers.worker import Worker

_HELD_BYTES = limits.ATTACHMENT_BYTES + limits.MESSAGE_BYTES
_REFUSAL_BYTES = 4 * limits.KIB

_logger = logging.getLogger("hookrun.capabilities")


class Violation(Exception):
    """The worker did something that our own SDK never does."""


class _Pending(NamedTuple):
    task: asyncio.Future[Any]
    cancellable: bool
    size: int


class EntryCalls:
    def __init__(
        self,
        invocation: Invocation,
        table: CapabilityTable,
        worker: Worker,
        running: set[asyncio.Future[Any]],
        on_finished: Callable[[], None],
    ) -> None:
        self._invocation = invocation
        self._table = table
        self._worker = worker
        self._send = worker.send
        self._running = running
        self._on_finished = on_finished
        self._pending: dict[int, _Pending] = {}
        self._unwanted: set[int] = set()
        # Unlike a bytearray, it gives up its bytes without copying them.
        self._attachment = io.BytesIO()
        self._closed = False

    @property
    def must_wait(self) -> bool:
        """Whether a call that cannot be cancelled is still at work."""
        return any(not pending.cancellable for pending in self._pending.values())

    def receive(self, message: CapabilityCall | CancelCall | Chunk) -> bool:
        """True if it was a call, and every call has now been answered."""
        if isinstance(message, CapabilityCall):
            self._start(message)
            return not self._pending
        if isinstance(message, Chunk):
            self._attach(message.data)
        elif message.call in self._pending:
            self._cancel(message.call)
        return False

    def close(self) -> None:
        """The guest has rejected every promise: reply no more, and stop what can be stopped."""
        self._closed = True
        for number in self._pending:
            self._cancel(number)

    def _cancel(self, number: int) -> None:
        if number not in self._unwanted:
            self._unwanted.add(number)
            if self._pending[number].cancellable:
                self._pending[number].task.cancel()

    def _attach(self, data: bytes) -> None:
        if self._attachment.tell() + len(data) > limits.ATTACHMENT_BYTES:
            raise Violation(f"sent an attachment over {limits.ATTACHMENT_BYTES} bytes")
        self._attachment.write(data)

    def _start(self, call: CapabilityCall) -> None:
        if call.call in self._pending:
            raise Violation("reused the number of a call in flight")
        data = call.data
        if self._attachment.tell():
            self._attach(data or b"")
            data, self._attachment = self._attachment.getvalue(), io.BytesIO()
        size = len(call.args) + len(data or b"")
        try:
            row, args = self._table.admit(self._invocation, call)
            if self._pending:
                self._check_room(size)
            result = row.handler(self._invocation, args, data)
        except Exception as error:
            self._refuse(call.call, error)
            return
        if not hasattr(result, "__await__"):
            self._reply(call.call, result)
            return
        task = asyncio.ensure_future(result)
        self._pending[call.call] = _Pending(task, row.cancellable, size)
        self._running.add(task)
        task.add_done_callback(partial(self._finished, call.call))

    def _check_room(self, size: int) -> None:
        held = size + sum(pending.size for pending in self._pending.values())
        # A call that the guest cancelled may still be ending while it makes the next.
        awaited = len(self._pending) - min(len(self._unwanted), limits.CALLS_IN_FLIGHT)
        if awaited >= limits.CALLS_IN_FLIGHT or held > _HELD_BYTES:
            raise _crowded()

    def _finished(self, number: int, task: asyncio.Future[Any]) -> None:
        self._running.discard(task)
        del self._pending[number]
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if number in self._unwanted:
            self._unwanted.remove(number)
        elif error is None:
            self._reply(number, task.result())
        else:
            self._refuse(number, error)
        self._on_finished()

    def _reply(self, number: int, result: Any) -> None:
        if self._closed:
            return
        invocation_id = self._invocation.id
        try:
            if not isinstance(result, Attached):
                self._send(Reply(invocation_id, number, _raw(result)))
                return
            if not self._worker.has_room_for(len(result.data)):
                self._refuse(number, _crowded())
                return
            value, step = _raw(result.value), limits.CHUNK_BYTES
            data = cast(bytes, memoryview(result.data))  # It encodes alike, and slices for free.
            last = max(len(data) - 1, 0) // step * step
            for start in range(0, last, step):
                self._send(Chunk(invocation_id, number, data[start : start + step]))
            self._send(Reply(invocation_id, number, value, None, data[last:], result.data_as))
        except (FrameError, TypeError, UnicodeError, RecursionError) as error:
            self._send_refusal(number, HostCode.INTERNAL, f"the result cannot be sent: {error}")

    def _refuse(self, number: int, error: BaseException) -> None:
        error = as_shortage(error) or error
        if not isinstance(error, HookError):
            error = _bug(self._invocation, error)
        if error.fault is Fault.HOST:
            self._invocation.host_fault = error
        self._send_refusal(number, error.code, error.message)

    def _send_refusal(self, number: int, code: str, message: str) -> None:
        if not self._closed:
            refusal = Refusal(code, clipped(message, _REFUSAL_BYTES))
            self._send(Reply(self._invocation.id, number, refusal=refusal))


def _bug(invocation: Invocation, error: BaseException) -> HookError:
    _logger.error("a capability failed for %s", invocation.plugin.id, exc_info=error)
    return HookError(HostCode.INTERNAL, "the host failed to carry out this call")


def _crowded() -> HookError:
    advice = "too many calls, or too much data, in flight; await some first"
    return HookError(CapabilityCode.TOO_MANY_CALLS, advice)


def _raw(value: Any) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))

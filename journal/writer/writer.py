"""The one thread that writes to the database, first come first served.

It never asks the event loop for anything, so a busy loop delays no commit.
"""

import asyncio
import concurrent.futures
import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from hookrun.journal.drivers.interface import Driver
from hookrun.journal.drivers.sqlite import BUSY_TIMEOUT
from hookrun.journal.effects.seam import Effects
from hookrun.journal.writer.batch import Batch, Write
from hookrun.journal.writer.cells import Cell, Claim
from hookrun.journal.writer.failures import outcome_unknown, storage_cause, storage_error
from hookrun.journal.writer.operation import Receipt, WriteOperation, WriteOutcome
from hookrun.protocol.codes import StorageCode
from hookrun.protocol.errors import HookError, exhaustion

T = TypeVar("T")

logger = logging.getLogger("hookrun.writer")


@dataclass(frozen=True, kw_only=True)
class WriterLimits:
    """Waits are in seconds of real time: they measure the disk."""

    queued: int = 16_384
    batch: int = 256
    queue_wait: float = 30.0
    commit_wait: float = 60.0
    busy_wait: float = BUSY_TIMEOUT


class Writer:
    def __init__(
        self, driver: Driver, effects: Effects, limits: WriterLimits | None = None
    ) -> None:
        self.limits = limits or WriterLimits()
        # One thread and its connection. Claim it to bind several steps to the same writer.
        self.epoch = Cell("the writer")
        self._driver = driver
        self._effects = effects
        self._queue: deque[Write] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._closing = False
        self._thread: threading.Thread | None = None
        self._start()

    def submit(
        self, operation: WriteOperation[T], claims: Iterable[Claim] = ()
    ) -> Future[Receipt[T]]:
        """Queue a write, from any thread. Cancelling the future withdraws it while it is queued.

        The future's callbacks run on the writer's thread, so they must not wait for a write.
        """
        expires = time.monotonic() + self.limits.queue_wait
        with self._changed:
            write = Write(operation, (self.epoch.claim(), *claims), expires)
            refusal: HookError | None
            if self._closing:
                refusal = HookError(StorageCode.CLOSED, "The home has been closed.")
            elif len(self._queue) >= self.limits.queued:
                refusal = _busy(f"{self.limits.queued} writes are already waiting")
            elif not (refusal := self._revive()):
                self._queue.append(write)
                self._changed.notify()
                return write.future
        write.future.set_result(Receipt(WriteOutcome.REFUSED, error=refusal))
        return write.future

    async def write(self, operation: WriteOperation[T], claims: Iterable[Claim] = ()) -> T:
        """Return the operation's result once it is on disk.

        Cancellation withdraws a queued write, but lets a dispatched one settle before it goes on.
        """
        future = self.submit(operation, claims)
        settled = [asyncio.wrap_future(future)]
        try:
            await asyncio.wait(settled, timeout=self.limits.queue_wait)
        finally:
            if not future.done() and not future.cancel():
                await asyncio.wait(settled, timeout=self.limits.commit_wait)
        return self._result(future)

    def write_blocking(self, operation: WriteOperation[T], claims: Iterable[Claim] = ()) -> T:
        """`write` for a thread that runs no event loop."""
        if threading.current_thread() is self._thread:
            raise RuntimeError("the writer cannot wait for itself")
        future = self.submit(operation, claims)
        try:
            concurrent.futures.wait([future], self.limits.queue_wait)
        finally:
            if not future.done() and not future.cancel():
                concurrent.futures.wait([future], self.limits.commit_wait)
        return self._result(future)

    def close(self) -> None:
        """Refuse new writes, finish the accepted ones, and leave the database at rest."""
        with self._changed:
            first, self._closing = not self._closing, True
            self._changed.notify()
            thread = self._thread
        if thread:
            thread.join(self.limits.commit_wait)
        self.epoch.revoke_nowait()
        if first and not (thread and thread.is_alive()):
            self._driver.close()

    def _result(self, future: Future[Receipt[T]]) -> T:
        if future.cancelled():
            raise self._expired()
        if not future.done():
            raise outcome_unknown(f"no answer within {self.limits.commit_wait:g} s")
        return future.result().unwrap()

    def _expired(self) -> HookError:
        return _busy(f"a write waited {self.limits.queue_wait:g} s for its turn")

    def _revive(self) -> HookError | None:
        try:
            if not self._thread:
                self._start()
        except RuntimeError as error:
            return exhaustion(error) or _stopped(error)
        return None

    def _start(self) -> None:
        # A daemon: an application that never closes us can still exit, and the WAL copes.
        thread = threading.Thread(target=self._serve, name="hookrun-writer", daemon=True)
        thread.start()
        self._thread = thread

    def _serve(self) -> None:
        writes: list[Write] = []
        try:
            with closing(self._driver.connect(self.limits.busy_wait)) as db:
                while writes := self._dispatch():
                    Batch(writes, self._effects).run(db)
                    _settle(writes)
                    # An idle writer must not keep operations, results or cells alive.
                    writes.clear()
        except BaseException as error:
            self._end_epoch(writes, error)

    def _dispatch(self) -> list[Write]:
        """Wait for the next writes, which can then no longer be withdrawn. Empty means stop."""
        writes: list[Write] = []
        with self._changed:
            while not writes and (self._queue or not self._closing):
                self._changed.wait_for(lambda: self._queue or self._closing)
                writes = self._take(min(self.limits.batch, self._driver.batch))
        now = time.monotonic()
        for write in writes:
            if write.expires < now:
                write.receipt = Receipt(WriteOutcome.REFUSED, error=self._expired())
        return writes

    def _take(self, most: int) -> list[Write]:
        taken = (self._queue.popleft() for _ in range(min(most, len(self._queue))))
        return [write for write in taken if write.future.set_running_or_notify_cancel()]

    def _end_epoch(self, dispatched: list[Write], error: BaseException) -> None:
        """Refuse whatever waits. The next write starts a replacement, in a new epoch."""
        logger.error("The database writer stopped: %r", error)
        with self._changed:
            self.epoch.revoke_nowait()
            waiting = self._take(len(self._queue))
            self.epoch = Cell(self.epoch.name)
            self._thread = None
        for outcome, writes in (
            (WriteOutcome.ROLLED_BACK, dispatched),
            (WriteOutcome.REFUSED, waiting),
        ):
            for write in writes:
                write.receipt = write.receipt or Receipt(outcome, error=_stopped(error))
            _settle(writes)


def _settle(writes: list[Write]) -> None:
    for write in writes:
        assert write.receipt
        if not write.future.done():
            write.future.set_result(write.receipt)


def _busy(why: str) -> HookError:
    message = f"The database cannot keep up: {why}. Nothing was written; try again."
    return HookError(StorageCode.BUSY, message)


def _stopped(error: BaseException) -> HookError:
    if isinstance(error, HookError):
        return HookError(**error.to_dict())
    if storage_cause(error):
        return storage_error(error)
    message = f"The database writer stopped ({error!r}). Nothing was written; try again."
    return HookError(StorageCode.UNAVAILABLE, message)

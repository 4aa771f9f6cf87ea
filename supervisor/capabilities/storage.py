"""`storage`: a plugin's durable key-value store.

Calls take effect in the order they were made, awaited or not. Writes made together share a commit.
"""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

import msgspec

from hookrun.journal.store.plugin_storage import DeleteValue, SetValue, stored_keys, stored_value
from hookrun.journal.store.store import Store
from hookrun.journal.writer.failures import storage_error, storage_errors
from hookrun.journal.writer.operation import Database, WriteOperation
from hookrun.protocol.calls.storage import CompareAndSet, KeyPrefix, StorageKey, Version
from hookrun.protocol.codes import CapabilityCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.tools.threads import in_thread

T = TypeVar("T")

# A value this small is read in less time than the trip to a thread takes.
_INLINE_BYTES = 16 * KIB
# So many values are remembered for each plugin, if with its key each is this small.
_REMEMBERED = 128
_SMALL_BYTES = 512

_well_formed = msgspec.json.Decoder(msgspec.Raw).decode


class _Order:
    """A part of an instance."""

    def __init__(self, _: Instance) -> None:
        # A write holds it only to join the writer's queue, and a read until it has read.
        self.turn = asyncio.Lock()
        self.writes: set[asyncio.Task[Any]] = set()
        # Every write from the moment of its call, which is before it has had its turn.
        self.unsettled: set[asyncio.Task[Any]] = set()
        # Replies by key, oldest first. Only this instance writes its plugin's storage.
        self.remembered: dict[str, msgspec.Raw] = {}
        # A write has failed in such a way that it may yet land.
        self.in_doubt = False

    def remember(self, key: str, version: int, value: bytes | None) -> None:
        if self.in_doubt or len(key) + len(value or b"") > _SMALL_BYTES:
            return
        try:
            member = b',"value":%b' % bytes(_well_formed(value)) if value is not None else b""
        except ValueError:
            return
        if len(self.remembered) >= _REMEMBERED:
            del self.remembered[next(iter(self.remembered))]
        self.remembered[key] = msgspec.Raw(b'{"version":%d%b}' % (version, member))


class Storage:
    def __init__(self, store: Store) -> None:
        self._store = store

    def rows(self) -> list[Capability[Any]]:
        # Reads too run to their end: the database must not be closed under their thread.
        row = partial(Capability[Any], permission="storage", cancellable=False)
        return [
            row("storage.get", StorageKey, self._get),
            row("storage.keys", KeyPrefix, self._keys),
            row("storage.set", StorageKey, self._noted(self._set)),
            row("storage.compareAndSet", CompareAndSet, self._noted(self._set)),
            row("storage.delete", StorageKey, self._noted(self._delete)),
        ]

    def _noted(self, write: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., Awaitable[T]]:
        def start(caller: Invocation, args: StorageKey, value: bytes | None) -> Awaitable[T]:
            order = caller.instance.part(_Order)
            order.remembered.pop(args.key, None)
            task = asyncio.create_task(write(caller, args, value))
            order.unsettled.add(task)
            task.add_done_callback(order.unsettled.discard)
            return task

        return start

    def _get(
        self, caller: Invocation, args: StorageKey, _: bytes | None
    ) -> msgspec.Raw | Attached | Version | Awaitable[Attached | Version]:
        plugin_id, order = caller.instance.key, caller.instance.part(_Order)
        # Where other nodes write too, no value is remembered, and none is at hand.
        if not (order.unsettled or self._store.shared):
            if reply := order.remembered.get(args.key):
                return reply
            try:
                version, value = stored_value(self._store.db, plugin_id, args.key, _INLINE_BYTES)
            except sqlite3.Error as error:
                raise storage_error(error) from error
            if value is not None or not version:
                order.remember(args.key, version, value)
                return _found(version, value)
        return self._read(caller, lambda db: _found(*stored_value(db, plugin_id, args.key)))

    async def _keys(self, caller: Invocation, args: KeyPrefix, _: bytes | None) -> Attached:
        def listing(db: Database) -> bytes:
            return msgspec.json.encode(stored_keys(db, caller.instance.key, args.prefix))

        return Attached(None, await self._read(caller, listing), "json")

    async def _set(self, caller: Invocation, args: StorageKey, value: bytes | None) -> Version:
        if not value:
            raise HookError(CapabilityCode.BAD_ARGS, "there is no value to store")
        expected = args.expected_version if isinstance(args, CompareAndSet) else None
        write = SetValue(caller.instance.key, args.key, value, expected)
        return Version(await self._write(caller, write))

    async def _delete(self, caller: Invocation, args: StorageKey, _: bytes | None) -> None:
        await self._write(caller, DeleteValue(caller.instance.key, args.key))

    async def _read(self, caller: Invocation, query: Callable[[Database], T]) -> T:
        order = caller.instance.part(_Order)

        async def in_turn() -> T:
            async with order.turn:
                if order.writes:
                    await asyncio.wait(order.writes)
                caller.check_live()
                with storage_errors():
                    return await in_thread(lambda: query(self._store.db))

        return await caller.from_database(in_turn())

    async def _write(self, caller: Invocation, operation: WriteOperation[T]) -> T:
        order = caller.instance.part(_Order)
        async with order.turn:
            write = asyncio.create_task(self._store.writer.write(operation, caller.claims()))
            order.writes.add(write)
            write.add_done_callback(order.writes.discard)
        try:
            return await caller.from_database(write)
        except HookError as error:
            order.in_doubt |= error.code == StorageCode.OUTCOME_UNKNOWN
            raise


def _found(version: int, value: bytes | None) -> Attached | Version:
    return Version(0) if value is None else Attached(Version(version), value, "json")

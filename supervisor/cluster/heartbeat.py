"""A node's place in its cluster.

Each beat moves the node's expiry on in the database, then reads what has changed and puts it in
force. Only then may the node admit work, until `expiry` after that beat began. So whoever commits a
change knows that every node has it, or admits nothing, once each has said so or has expired.

All waits are in real time: they measure the database.
"""

import asyncio
import json
import logging
import os
import socket
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Final

from hookrun.journal.store import nodes
from hookrun.journal.store.delivery_claims import RestoreQueues
from hookrun.journal.store.delivery_policy import ms
from hookrun.journal.store.node_store import NodeStore
from hookrun.journal.store.revisions import changed_since, revision_of
from hookrun.journal.writer.operation import Receipt
from hookrun.protocol.codes import HostCode, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.pacing import Backoff
from hookrun.supervisor.clock import Clock, SystemClock, unix_ms
from hookrun.supervisor.cluster.clock import DatabaseClock
from hookrun.supervisor.cluster.following import Follower
from hookrun.supervisor.cluster.listening import Listener
from hookrun.supervisor.cluster.secret_key import require_shared_key
from hookrun.supervisor.plugins.registries import Peers, Refresh
from hookrun.supervisor.runtime.registry import Registry
from hookrun.supervisor.settings.cluster import ClusterSettings
from hookrun.supervisor.tools.threads import Threads
from hookrun.supervisor.tools.waking import Alarm, WakeLoop

_ASKING_AGAIN: Final = Backoff(first=0.002, longest=0.1)

_logger = logging.getLogger("hookrun.cluster")


class Heartbeat(Peers):
    def __init__(
        self,
        store: NodeStore,
        follower: Follower,
        settings: ClusterSettings,
        clock: Clock,
        events: Collection[str],
        key_file: Path | None,
    ) -> None:
        self.current_until = 0.0
        # Called after each beat, with whether it found changes, and what there is to do.
        self.listeners: list[Callable[[bool, nodes.Chores], None]] = []
        self._store = store
        self._follower = follower
        self._settings = settings
        self._clock = clock
        self._events = events
        self._key_file = key_file
        self._node = nodes.Node(os.urandom(8).hex(), socket.gethostname(), os.getpid(), "", "")
        self._revision: int | None = None
        # A connection and a thread of its own, so that no other work can make it late.
        self._db, self._thread = store.postgres.pool(1), Threads(1)
        self._loop = WakeLoop("The heartbeat", SystemClock(), self._beat)
        self._listener = Listener(store.postgres, self._loop.wake)
        self._expiry = Alarm(SystemClock(), self._expire)
        self._shutting: asyncio.Task[None] | None = None
        self._beaten = asyncio.Event()
        self._trouble: HookError | None = None
        self._adopt_from = 0.0
        self._restoring: Future[Receipt[None]] | None = None

    async def start(self) -> None:
        await self._thread.run(self._join)
        self._loop.wake()
        await self.confirm()

    async def close(self) -> None:
        await self._loop.close()
        self._expiry.cancel()
        await self._listener.close()
        if self._shutting:
            await self._shutting
        await self._follower.close()
        await self._thread.clean_up(self._leave)
        self._trouble = HookError(HostCode.NOT_RUNNING, "the supervisor is closing")
        self._beaten.set()

    async def confirm(self) -> None:
        while time.monotonic() >= self.current_until:
            if self._trouble:
                raise HookError(**self._trouble.to_dict())
            self._loop.wake()
            await self._beaten.wait()

    async def catch_up(self, registry: Registry, revision: int | None = None) -> None:
        await self.confirm()
        if revision is None:
            revision = await self._store.read(revision_of, registry.tenant.prefix)
        await self._follower.catch_up(registry, revision)

    async def in_turn(self, registry: Registry, refresh: Refresh) -> None:
        await self._follower.turns.take(registry.tenant.prefix, refresh)

    async def spread(self, tenant: str) -> None:
        began, expiry, revision, asked = time.monotonic(), self._settings.expiry, 0, 0
        self._loop.wake()
        while time.monotonic() < began + expiry:
            # The change is stored, so trouble now only means that the whole expiry has to pass.
            with suppress(HookError):
                revision = revision or await self._store.read(revision_of, tenant)
                if not (longest := await self._store.read(nodes.longest_expiry_behind, revision)):
                    return
                expiry = longest / 1000
            await asyncio.sleep(_ASKING_AGAIN.delay(asked := asked + 1))

    async def _beat(self) -> float:
        began = time.monotonic()
        shutting, self._shutting = self._shutting, None
        try:
            if shutting:
                await shutting
            changes, chores = await self._thread.run(self._ask)
            await self._follower.follow(changes)
            if changes:
                self._revision = max(changes.values())
                await self._thread.run(self._report)
        except HookError as error:
            if not self._trouble:
                _logger.error("This node is out of touch with its cluster: %s", error)
            self._trouble = error
        else:
            self._succeeded(began, chores)
            for listener in self.listeners:
                listener(bool(changes), chores)
        finally:
            beaten, self._beaten = self._beaten, asyncio.Event()
            beaten.set()
        return self._settings.poll - (time.monotonic() - began)

    def _succeeded(self, began: float, chores: nodes.Chores) -> None:
        expiry = self._settings.expiry
        if self._trouble:
            _logger.warning("This node is in touch with its cluster again.")
            # If it was the database that was away, the others are on their way back too.
            self._trouble, self._adopt_from = None, began + expiry
        if not self._shutting:
            self.current_until = began + expiry
            self._expiry.cancel()
            self._expiry.ring_by(self.current_until)
        if chores.adoption and began >= self._adopt_from:
            self._store.writer.submit(chores.adoption)
        self._listener.start()

    def _expire(self) -> None:
        self.current_until = 0.0
        self._shutting = asyncio.create_task(self._follower.shut())
        self._loop.wake()

    def _join(self) -> None:
        require_shared_key(self._db, self._key_file)
        self._node = self._node._replace(version=version("hookrun"))
        self._revision = nodes.join(self._db, self._described(), ms(self._settings.expiry))
        self._store.writer.submit(nodes.ForgetWriters())

    def _ask(self) -> tuple[dict[str, int], nodes.Chores]:
        # First, so that a change which this read misses finds the node live, and waits for it.
        self._report()
        changes = changed_since(self._db, self._revision or 0)
        asked, chores = time.monotonic(), nodes.find_chores(self._db, unix_ms(self._clock))
        if isinstance(self._clock, DatabaseClock):
            self._clock.set(chores.time_ms / 1000, asked, time.monotonic())
        if chores.just_expired:
            with suppress(HookError):
                nodes.end_frozen_sessions(self._db)
        return changes, chores

    def _report(self) -> None:
        expiry = ms(self._settings.expiry)
        was_live = nodes.beat(self._db, self._described(), self._revision or 0, expiry)
        if was_live is None:
            raise HookError(
                StorageCode.HOME_LOCKED,
                f"Another process has joined as the node {self._store.node}, from a copy of this"
                " home. Give each node a folder of its own, which starts empty.",
            )
        earlier = self._restoring
        if not was_live or (earlier and earlier.done() and earlier.result().error):
            self._restoring = self._store.writer.submit(RestoreQueues())

    def _described(self) -> nodes.Node:
        return self._node._replace(events=json.dumps([*self._events]))

    def _leave(self) -> None:
        # Otherwise it expires.
        with suppress(HookError):
            if self._revision is not None and not self._trouble:
                nodes.leave(self._db, self._node)
        self._db.close()

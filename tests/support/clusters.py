"""Several nodes in the test's own process, each of which can be cut off from the database."""

import asyncio
import select
import socket
import threading
from contextlib import AsyncExitStack, suppress

from hookrun.supervisor import App, Call, HookError, Supervisor
from support.shop import Gate

# For a node that is to expire during the test. Any other has the default, and never does.
BRIEF = {"poll": 0.1, "expiry": 2, "timeout": 2}


class Wire:
    """Carries connections to a port on loopback, on a thread, until it is cut or silenced."""

    def __init__(self, port):
        self.sent = bytearray()
        self.lost = 0
        self._losing = self._doomed = None
        self._marker = None
        self._dead = set()
        self._to = port
        self._state = "open"
        self._peers = {}
        self._clients = set()
        self._guard = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def cut(self):
        """Both ends learn of it at once, as when a server stops."""
        self._become("cut")

    def silence(self):
        """Neither end learns of it, as when a cable is pulled."""
        self._become("silent")

    def mend(self):
        self._become("open")

    def strand(self):
        """The connections that exist stay silent for good, as when the server is replaced."""
        with self._guard:
            self._dead |= set(self._peers)

    def silence_at(self, marker):
        """In the middle of the next message that holds these bytes."""
        self._marker = marker

    def lose_next(self, *, answer):
        """Break the connection that next sends COMMIT: before it arrives, or before its answer."""
        self._losing = "answer" if answer else "request"

    def close(self):
        self._become("closed")
        self._thread.join()
        for end in (self._listener, *self._peers):
            end.close()

    def _become(self, state):
        with self._guard:
            self._state = state

    def _carry(self):
        while self._state != "closed":
            ends = [] if self._state == "silent" else {self._listener, *self._peers} - self._dead
            ready, _, _ = select.select(ends, [], [], 0.01)
            with self._guard:
                for end in ready:
                    if self._state == "silent" or end in self._dead:
                        continue
                    if end is self._listener:
                        self._accept()
                    elif end in self._peers and (self._state == "cut" or not self._pass_on(end)):
                        self._drop(end)
                while self._state == "cut" and self._peers:
                    self._drop(next(iter(self._peers)))

    def _accept(self):
        client, _ = self._listener.accept()
        try:
            server = socket.create_connection(("127.0.0.1", self._to))
        except OSError:
            client.close()
            return
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers |= {client: server, server: client}
        self._clients.add(client)

    def _pass_on(self, end):
        with suppress(OSError):
            data = end.recv(65536)
            if end in self._clients:
                self.sent += data
                if self._marker and self._marker in data:
                    data, self._marker, self._state = data.split(self._marker)[0], None, "silent"
                if self._losing and b"COMMIT\0" in data:
                    self._doomed = end if self._losing == "request" else self._peers[end]
                    self._losing, self.lost = None, self.lost + 1
            if end is not self._doomed:
                self._peers[end].sendall(data)
                return data
        return None

    def _drop(self, end):
        del self._peers[other := self._peers.pop(end)]
        end.close()
        other.close()


class Cluster(AsyncExitStack):
    """One application on every node. `api.heard(value)` notes a value, and who called."""

    def __init__(self, folder, server, schema):
        super().__init__()
        self.folder, self.server, self.schema = folder, server, schema
        self.app, self.heard = App("shop"), []
        self.price = self.app.hook("price", int, timeout=20)
        self.created = self.app.event("created", int)
        self.gate = Gate(self.app)
        self._count = 0

        @self.app.function("heard")
        def heard(call: Call, value=None):
            self.heard.append((call.plugin_id, value))

    @property
    def values(self):
        return [value for _, value in self.heard]

    async def node(self, cluster=None, *, home=None, settings=None, url=None, **options):
        """A started supervisor. Its `wire` leads to the database, and `folder` is its home."""
        self._count += 1
        wire = Wire(self.server.port)
        self.callback(wire.close)
        home = home or self.folder / f"node-{self._count}"
        node = Supervisor(
            home,
            database=self.server.url(port=wire.port, schema=self.schema, **url or {}),
            settings={"cluster": {"poll": 0.1, **(cluster or {})}, **(settings or {})},
            **{"app": self.app, **options},
        )
        node.wire, node.folder = wire, home
        await self.enter_async_context(node)
        # Or a test that fails would wait for it to close.
        self.callback(wire.mend)
        self.callback(self.gate.open)
        return node

    async def nodes(self, count, **options):
        return [await self.node(**options) for _ in range(count)]

    def sql(self, statement, *values):
        with self.server.connect(self.schema) as connection:
            found = connection.execute(statement, values or None)
            return found.fetchall() if found.description else []

    async def expired(self, node):
        """Return once the database holds that the node has."""
        id = (node.folder / "node.id").read_text().strip()
        await until(lambda: not self.sql("SELECT 1 FROM live_nodes WHERE id = %s", id))


async def until(check, seconds=30):
    """For what a node does in its own time. A retryable error counts as not yet."""
    async with asyncio.timeout(seconds):
        while True:
            try:
                found = check()
                if found := await found if hasattr(found, "__await__") else found:
                    return found
            except HookError as error:
                if not error.retryable:
                    raise
            await asyncio.sleep(0.03)

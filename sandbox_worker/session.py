"""A worker's life: read an entry, run it to its `Exit`, and repeat until the supervisor hangs up.

This side waits on the socket and the clock. The guest SDK decides what the open entry needs.
"""

import select
import socket
import time
from collections import deque

import msgspec
from _quickjs import JSException
from msgspec.structs import replace

from hookrun.protocol import limits
from hookrun.protocol.bounds import check_metadata
from hookrun.protocol.dto import INPUT_TYPES
from hookrun.protocol.framing import FrameDecoder, FrameError, encode_frame
from hookrun.protocol.messages import (
    Abort,
    Chunk,
    Declined,
    Exit,
    Found,
    GuestFailure,
    HostMessage,
    Load,
    Lookup,
    Reply,
    RunCode,
    RunHook,
    frame_limit,
)
from hookrun.protocol.pacing import Polling
from hookrun.sandbox_worker.bundle import OWN_SPECIFIER, SDK_SPECIFIER
from hookrun.sandbox_worker.engine import Engine, is_exhaustion

_FRAME_BYTES = 72 * limits.MIB
_READ_BYTES = 64 * limits.KIB
# Long enough for the other plugins of a short chain to take their turns.
_POLLING_SECONDS = 750e-6
_INSIDE_AN_ENTRY = (Reply, Chunk, Abort)

_decode = msgspec.json.Decoder(HostMessage).decode
_INPUTS = {hook: msgspec.json.Decoder(kind) for hook, kind in INPUT_TYPES.items()}
_encode = msgspec.json.Encoder().encode

# A message that passed validation, and its JSON: the engine parses that faster than any copy.
Received = tuple[HostMessage, bytes]


def serve(engine: Engine, connection: socket.socket, heap_mb: int) -> None:
    engine.limit(heap_mb)
    engine.bridge.write = connection.sendall
    try:
        _Session(engine, connection, heap_mb).run()
    except (EOFError, ConnectionError):
        return


class _Inbox:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._frames = FrameDecoder(lambda body: (_decode(body), body), _FRAME_BYTES)
        self._readable = select.poll()
        self._readable.register(connection, select.POLLIN)
        self._polling = Polling(self._readable.poll, time.monotonic, _POLLING_SECONDS)
        # What came while the guest was waiting for a lookup.
        self._held: deque[Received] = deque()

    def found(self) -> bytes:
        """The answer to a `Lookup`. Other messages keep their order, and wait."""
        held, self._held = self._held, deque()
        while not isinstance(message := (received := self.next())[0], Found):
            held.append(received)
        self._held = held
        return bytes(message.value)

    def next(self) -> Received:
        while (received := self._buffered()) is None:
            if not self._polling.arrived():
                # Asleep in `recv`, it would also be woken each time the supervisor reads from us.
                self._readable.poll()
            self._read()
        return received

    def next_within(self, milliseconds: float) -> Received | None:
        deadline = time.monotonic() + milliseconds / 1000
        while (received := self._buffered()) is None:
            if not self._readable.poll(max(deadline - time.monotonic(), 0) * 1000):
                return None
            self._read()
        return received

    def _buffered(self) -> Received | None:
        return self._held.popleft() if self._held else self._frames.take()

    def _read(self) -> None:
        data = self._connection.recv(_READ_BYTES)
        if not data:
            raise EOFError
        self._frames.feed(data)


class _Session:
    def __init__(self, engine: Engine, connection: socket.socket, heap_mb: int) -> None:
        self._engine = engine
        self._connection = connection
        self._inbox = _Inbox(connection)
        self._chunks = bytearray()
        self._open_id = ""
        # The `start_by` of the last batch that was declined.
        self._declined: float | None = None
        engine.bridge.look_up = self._look_up
        self._out_of_memory = GuestFailure(
            cause="out_of_memory",
            message=f"the plugin ran out of memory: its heap is {heap_mb} MiB (`requestedHeapMB`)",
        )

    def run(self) -> None:
        entry, body = self._next_entry()
        try:
            while self._run_entry(entry, body):
                self._engine.keep_collecting()
                entry, body = self._next_entry()
        except JSException as error:
            if not is_exhaustion(error):
                raise
        # Any allocation may have failed, the SDK's included, so no guest code runs here again.
        while True:
            refusal = Exit(entry.invocation_id, failure=self._out_of_memory)
            self._connection.sendall(encode_frame(refusal))
            entry, _ = self._next_entry()

    def _look_up(self, table: str, key: str) -> bytes:
        self._connection.sendall(encode_frame(Lookup(self._open_id, table, key)))
        return self._inbox.found()

    def _next_entry(self) -> Received:
        self._chunks.clear()
        while True:
            message, _ = received = self._inbox.next()
            if isinstance(message, RunHook) and (start_by := message.start_by) is not None:
                # The supervisor takes it back by the same rules, and may have given it to another.
                late = start_by == self._declined or time.monotonic() > start_by
                if not (late or self._engine.bridge.eventful):
                    return received
                self._decline(message)
            # Anything else crossed its entry's `Exit` on the wire.
            elif not isinstance(message, _INSIDE_AN_ENTRY):
                return received

    def _decline(self, offer: RunHook) -> None:
        if offer.start_by != self._declined:
            self._declined = offer.start_by
            self._connection.sendall(encode_frame(Declined(offer.invocation_id)))

    def _run_entry(self, entry: HostMessage, body: bytes) -> bool:
        """True once the entry has exited, and False if the heap ran out first."""
        engine, self._open_id = self._engine, entry.invocation_id
        engine.bridge.max_size, engine.bridge.eventful = frame_limit(entry), False
        if isinstance(entry, Load):
            if entry.heap_mb:
                engine.limit(entry.heap_mb, headroom=0)
            engine.open(_encode(replace(entry, source="")))
            engine.evaluate(
                entry.source, entry.imports, OWN_SPECIFIER if entry.identity else SDK_SPECIFIER
            )
        elif isinstance(entry, RunCode):
            engine.run_code(entry)
        else:
            if isinstance(entry, RunHook) and not entry.max_bytes:
                check_metadata(entry.metadata)
                if entry.hook in _INPUTS:
                    _INPUTS[entry.hook].decode(entry.input)
            if engine.run_at_once(body):
                return True
        while True:
            engine.drain()
            need = engine.advance()
            if need == "closed":
                return True
            if need == "drain":
                continue
            # A stall can be a rejection that the engine had no memory to deliver.
            if need == "exhausted" or (need == "stalled" and engine.heap_is_full()):
                return False
            if isinstance(need, str):
                self._deliver(entry, *self._inbox.next())
            elif received := self._inbox.next_within(need):
                self._deliver(entry, *received)
            else:
                engine.fire_timer()

    def _deliver(self, entry: HostMessage, message: HostMessage, body: bytes) -> None:
        if isinstance(message, RunHook) and message.start_by is not None:
            self._decline(message)
            return
        if not isinstance(message, _INSIDE_AN_ENTRY):
            raise FrameError("an entry was opened inside another")
        if message.invocation_id != entry.invocation_id:
            return
        if isinstance(message, Abort):
            self._engine.abort(body)
        elif isinstance(message, Chunk):
            self._chunks += message.data
        elif message.data is None:
            self._engine.reply(message.call, body, None)
        else:
            attachment, self._chunks = self._chunks, bytearray()
            attachment += message.data
            self._engine.reply(message.call, _encode(replace(message, data=None)), attachment)

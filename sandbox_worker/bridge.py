"""The three functions through which the guest SDK reaches out of the engine.

None of them may raise, which the binding would turn into a `SystemError`. Each returns None when
memory ran out on either side; the binding also passes None for text it had no memory to convert.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec.structs import replace

from hookrun.protocol import limits
from hookrun.protocol.framing import encode_frame, frame
from hookrun.protocol.messages import CapabilityCall, Chunk, Exit, WorkerMessage
from hookrun.sandbox_worker.services.table import build_services
from hookrun.sandbox_worker.web_modules import WebModules

_check = msgspec.json.Decoder(WorkerMessage).decode
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class Bridge:
    # Set by the session: the fork server builds the bridge before there is a socket.
    write: Callable[[bytes], object]
    look_up: Callable[[str, str], bytes]
    max_size = limits.MESSAGE_BYTES
    # The `Reply` being delivered, as JSON, and its attachment.
    reply: bytes = b""
    attachment: bytes | bytearray = b""
    # Whether the open entry, or else the last, has called a capability or failed.
    eventful = False

    def __init__(self, web_modules: WebModules) -> None:
        self._services = build_services(self._look_up)
        self._services["lookup"] = lambda table, key: msgspec.Raw(self._look_up(table, key))
        self._services["web.link"] = web_modules.link

    def _look_up(self, table: str, key: str) -> bytes:
        return self.look_up(table, key)

    def send(self, message: str | None, attachment: str | Literal[False] | None) -> str | None:
        """Write at once, so that a log line outlives a hang. Returns why not, or "" once sent.

        The supervisor kills a worker over one bad frame. Checking here makes that an error which
        the plugin's author can read.
        """
        if message is None or attachment is None:
            return None
        try:
            body = message.encode()
            checked = _check(body)
            framed = (
                frame(body, self.max_size)
                if attachment is False
                else _frames_with(checked, attachment)
            )
        except ValueError as error:
            return str(error)
        except RecursionError:
            return "it is nested too deeply"
        except MemoryError:
            return None
        if isinstance(checked, CapabilityCall) or (isinstance(checked, Exit) and checked.failure):
            self.eventful = True
        # If the supervisor is gone, the session's next read says so.
        with suppress(OSError):
            self.write(framed)
        return ""

    def ask(self, service: str, arguments: str | None) -> str | None:
        try:
            return arguments and _encode(self._services[service](*_decode(arguments))).decode()
        except Exception:
            return None

    def take(self, part: str, offset: float = 0) -> str | None:
        """The SDK pulls a reply in, because only then can it catch running out of heap."""
        try:
            if part == "reply":
                return self.reply.decode()
            if part == "text":
                return self.attachment.decode(errors="replace").removeprefix("\ufeff")
            start = int(offset)
            return b64encode(self.attachment[start : start + limits.CHUNK_BYTES]).decode()
        except MemoryError:
            return None


def _frames_with(call: WorkerMessage, attachment: str) -> bytes:
    """All of them or none: a `Chunk` that no call follows would break the protocol."""
    assert isinstance(call, CapabilityCall)
    is_text = attachment.startswith('"')
    data = _decode(attachment).encode() if is_text else b64decode(attachment)
    if len(data) > limits.ATTACHMENT_BYTES:
        raise ValueError(f"its data is over the limit of {limits.ATTACHMENT_BYTES} bytes")
    step = limits.CHUNK_BYTES
    last = max(len(data) - 1, 0) // step * step
    frames = [
        encode_frame(Chunk(call.invocation_id, call.call, data[start : start + step]))
        for start in range(0, last, step)
    ]
    return b"".join([*frames, encode_frame(replace(call, data=data[last:]))])

"""A program's end of its socket, which is its standard input. A message is a line of JSON."""

import json
import os
from typing import Any, Final

from hookrun.sandbox_worker import kernel

_SOCKET: Final = 0


class Channel:
    def __init__(self, parent: str) -> None:
        kernel.die_with_parent()
        if os.getppid() != int(parent):
            os._exit(1)
        self._incoming = os.fdopen(_SOCKET, "rb", closefd=False)
        self._outgoing = os.fdopen(_SOCKET, "wb", closefd=False)

    def receive(self) -> Any:
        """Exits once the supervisor has hung up."""
        if not (line := self._incoming.readline()):
            os._exit(0)
        return json.loads(line)

    def send(self, message: Any, data: bytes | memoryview = b"") -> None:
        self._outgoing.write(f"{json.dumps(message)}\n".encode())
        self._outgoing.write(data)
        self._outgoing.flush()

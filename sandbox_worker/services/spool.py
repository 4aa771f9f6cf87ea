"""Bytes on their way between the guest and a service. They cross in pieces, as base64."""

from base64 import b64decode


class Spool:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._result = b""

    def write(self, offset: int, piece: str) -> None:
        if offset == 0:
            self._pieces = []
        self._pieces.append(b64decode(piece))

    def take(self) -> bytes:
        """What the guest wrote."""
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def give(self, result: bytes) -> int:
        """Leave this for the guest, which needs its size in order to read it."""
        self._result = result
        return len(result)

    def read(self, offset: int, size: int) -> bytes:
        piece = self._result[offset : offset + size]
        if offset + size >= len(self._result):
            self._result = b""
        return piece

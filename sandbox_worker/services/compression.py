"""zlib, for compressed responses and the compression streams. No step expands without a bound."""

import itertools
import zlib
from typing import Any, Final

from hookrun.protocol.limits import KIB
from hookrun.sandbox_worker.services.spool import Spool

_WINDOW_BITS: Final = {"gzip": 31, "deflate": 15, "deflate-raw": -15}
_GZIP_MAGIC: Final = b"\x1f\x8b"
_STEP_BYTES: Final = 64 * KIB


class Compression:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._numbers = itertools.count()
        self._codecs: dict[int, Any] = {}

    def expand(self, formats: list[str], limit: int) -> int | None:
        """Undo a body's encodings. A size over `limit` gives no data, and None means damage."""
        data = self._spool.take()
        try:
            for name in formats:
                if len(data := _expand(data, name, limit)) > limit:
                    return len(data)
        except zlib.error:
            return None
        return self._spool.give(data)

    def open(self, name: str, compresses: bool) -> int:
        make = zlib.compressobj if compresses else zlib.decompressobj
        self._codecs[number := next(self._numbers)] = make(wbits=_WINDOW_BITS[name])
        return number

    def run(self, number: int, fed: bool, final: bool) -> tuple[int, bool] | str:
        """The size of the next output and whether more follows it, or what is wrong."""
        codec = self._codecs.pop(number) if final else self._codecs[number]
        data = self._spool.take() if fed else codec.unconsumed_tail
        if hasattr(codec, "compress"):
            return self._spool.give(codec.flush() if final else codec.compress(data)), False
        if final:
            return (0, False) if codec.eof else "it is cut short"
        try:
            output = codec.decompress(data, _STEP_BYTES)
        except zlib.error as error:
            return str(error)
        if codec.unused_data and not output:
            return "more follows its end"
        return self._spool.give(output), bool(output)

    def close(self, number: int) -> None:
        self._codecs.pop(number, None)


def _expand(data: bytes, name: str, limit: int) -> bytes:
    # Some servers leave the zlib header off what they call deflate.
    if name == "deflate" and data[:1] and data[0] & 0x0F != zlib.DEFLATED:
        name = "deflate-raw"
    output = bytearray()
    # In steps, because each of many small gzip members would otherwise copy all that follows it.
    codec, steps = zlib.decompressobj(_WINDOW_BITS[name]), range(0, len(data), _STEP_BYTES)
    for start in steps:
        piece = data[start : start + _STEP_BYTES]
        while piece:
            if codec.eof:
                if name != "gzip" or not _GZIP_MAGIC.startswith(piece[:2]):
                    return bytes(output)
                codec = zlib.decompressobj(_WINDOW_BITS[name])
            output += codec.decompress(piece, limit + 1 - len(output))
            if len(output) > limit:
                return bytes(output)
            piece = codec.unused_data
    if not codec.eof:
        raise zlib.error("it is cut short")
    return bytes(output)

"""`crypto`: digests and AES, computed on a thread of the calling plugin's own."""

import hashlib
import hmac
from collections.abc import Callable
from typing import Any, TypeVar

from hookrun.protocol.calls.crypto import Aes, Hash, Hmac
from hookrun.protocol.limits import KIB
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.tools.threads import Threads

A = TypeVar("A")

# A digest of this much takes less time than handing it to a thread.
_SMALL_BYTES = 16 * KIB


def crypto_capabilities() -> list[Capability[Any]]:
    def row(method: str, kind: type[A], work: Callable[[A, bytes], bytes]) -> Capability[A]:
        async def handle(caller: Invocation, args: A, data: bytes | None) -> Attached:
            data = data or b""
            if isinstance(args, Hash) and len(data) <= _SMALL_BYTES:
                return Attached(None, work(args, data))
            return Attached(None, await caller.instance.part(_thread).run(work, args, data))

        return Capability(method, kind, handle)

    return [
        row("crypto.hash", Hash, _hash),
        row("crypto.hmac", Hmac, _hmac),
        row("crypto.aes", Aes, _aes),
    ]


def _thread(_: Instance) -> Threads:
    return Threads(1)


def _hash(args: Hash, data: bytes) -> bytes:
    return hashlib.new(args.algorithm, data, usedforsecurity=False).digest()


def _hmac(args: Hmac, data: bytes) -> bytes:
    return hmac.new(args.key, data, args.algorithm).digest()


def _aes(args: Aes, data: bytes) -> bytes:
    # Imported at first use, and off the loop: most hosts never need it.
    from hookrun.supervisor.capabilities import aes

    return aes.encrypt(args, data) if args.op == "encrypt" else aes.decrypt(args, data)

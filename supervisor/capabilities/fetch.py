"""`fetch`: the guest's other way to the same requests as `http`, with the same permission."""

from collections.abc import Callable
from typing import Any

from hookrun.protocol.calls.http import FetchRequest
from hookrun.protocol.limits import MIB
from hookrun.supervisor.net.fetcher import Caller, CookieJar, Fetcher
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation

OpenJar = Callable[[Invocation], CookieJar]


def fetch_capabilities(fetcher: Fetcher, open_jar: OpenJar | None = None) -> list[Capability[Any]]:
    """Without `open_jar`, no cookie is kept."""

    async def fetch(invocation: Invocation, args: FetchRequest, body: bytes | None) -> Attached:
        return Attached(*await fetcher.fetch(caller_of(invocation, fetcher, open_jar), args, body))

    return [Capability("http.fetch", FetchRequest, fetch, permission="http")]


def caller_of(invocation: Invocation, fetcher: Fetcher, open_jar: OpenJar | None) -> Caller:
    return Caller(
        share=invocation.instance.part(fetcher.new_share),
        may_reach=invocation.instance.may_reach,
        jar=open_jar(invocation) if open_jar else None,
        heap_bytes=invocation.plugin.manifest.requested_heap_mb * MIB,
    )

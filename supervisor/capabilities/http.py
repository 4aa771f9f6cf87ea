"""`http` and `fetch`: two ways to the requests that the supervisor makes on a guest's behalf."""

from typing import Any

from hookrun.journal.store.store import Store
from hookrun.protocol.calls.http import FetchRequest, HttpRequest, HttpResponse
from hookrun.protocol.limits import MIB
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.net.cookies import Jar
from hookrun.supervisor.net.fetcher import Caller, Fetcher
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation


def http_capabilities(fetcher: Fetcher, store: Store, clock: Clock) -> list[Capability[Any]]:
    def caller_of(invocation: Invocation) -> Caller:
        instance = invocation.instance
        return Caller(
            share=instance.part(fetcher.new_share),
            may_reach=instance.may_reach,
            jar=Jar(store, clock, instance.key, invocation.claims, invocation.from_database),
            heap_bytes=invocation.plugin.manifest.requested_heap_mb * MIB,
        )

    async def request(
        invocation: Invocation, args: HttpRequest, body: bytes | None
    ) -> Attached | HttpResponse:
        response, data = await fetcher.fetch(caller_of(invocation), args, body)
        if args.response_type == "none":
            return response
        return Attached(response, data, args.response_type or "bytes")

    async def fetch(invocation: Invocation, args: FetchRequest, body: bytes | None) -> Attached:
        return Attached(*await fetcher.fetch(caller_of(invocation), args, body))

    return [
        Capability("http.request", HttpRequest, request, permission="http"),
        Capability("http.fetch", FetchRequest, fetch, permission="http"),
    ]

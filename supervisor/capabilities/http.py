"""`http`: requests that the supervisor makes on a guest's behalf."""

from typing import Any

from hookrun.journal.store.store import Store
from hookrun.protocol.calls.http import HttpRequest, HttpResponse
from hookrun.supervisor.capabilities.fetch import caller_of, fetch_capabilities
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.net.cookies import Jar
from hookrun.supervisor.net.fetcher import Fetcher
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.invocation import Invocation


def http_capabilities(fetcher: Fetcher, store: Store, clock: Clock) -> list[Capability[Any]]:
    def open_jar(invocation: Invocation) -> Jar:
        return Jar(store, clock, invocation.instance.key, invocation.claims)

    async def request(
        invocation: Invocation, args: HttpRequest, body: bytes | None
    ) -> Attached | HttpResponse:
        caller = caller_of(invocation, fetcher, open_jar)
        response, data = await fetcher.fetch(caller, args, body)
        if args.response_type == "none":
            return response
        return Attached(response, data, args.response_type or "bytes")

    return [
        Capability("http.request", HttpRequest, request, permission="http"),
        *fetch_capabilities(fetcher, open_jar),
    ]

"""`http`: requests that the supervisor makes on a guest's behalf."""

from typing import Any

from hookrun.journal.store.store import Store
from hookrun.protocol.calls.http import HttpRequest, HttpResponse
from hookrun.protocol.limits import MIB
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.net.cookies import Jar
from hookrun.supervisor.net.fetcher import Caller, Fetcher, Share
from hookrun.supervisor.runtime.capability import Attached, Capability
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation


def http_capabilities(fetcher: Fetcher, store: Store, clock: Clock) -> list[Capability[Any]]:
    def new_share(_: Instance) -> Share:
        return fetcher.new_share()

    async def request(
        invocation: Invocation, args: HttpRequest, body: bytes | None
    ) -> Attached | HttpResponse:
        plugin = invocation.plugin
        caller = Caller(
            share=invocation.instance.part(new_share),
            may_reach=invocation.instance.may_reach,
            jar=Jar(store, clock, plugin.id, invocation.claims),
            heap_bytes=plugin.manifest.requested_heap_mb * MIB,
        )
        response, data = await fetcher.fetch(caller, args, body)
        if args.response_type == "none":
            return response
        return Attached(response, data, args.response_type or "bytes")

    return [Capability("http.request", HttpRequest, request, permission="http")]

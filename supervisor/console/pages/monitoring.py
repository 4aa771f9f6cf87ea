"""What machines ask for. The two probes need no login, and so say nothing but their status."""

import asyncio
from typing import Final

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from hookrun.supervisor import HookError
from hookrun.supervisor.console.visit import Visit

_READY_SECONDS: Final = 2
_PROMETHEUS: Final = "text/plain; version=0.0.4"


async def healthz(_: Request) -> Response:
    return PlainTextResponse("ok\n")


async def readyz(request: Request) -> Response:
    try:
        async with asyncio.timeout(_READY_SECONDS):
            await Visit(request).host.ping()
    except (HookError, TimeoutError):
        return PlainTextResponse("not ready\n", 503)
    return PlainTextResponse("ok\n")


async def metrics(request: Request) -> Response:
    return Response(await Visit(request).host.metrics(), media_type=_PROMETHEUS)

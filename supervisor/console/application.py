"""The ASGI app: the checks that every request passes, and which page answers it."""

from collections.abc import Collection, Iterable
from typing import Final
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hookrun.supervisor import AsyncTenant, Client, HookError
from hookrun.supervisor.console.access import HEADERS, HostNames, Login, is_cross_site
from hookrun.supervisor.console.links import Links
from hookrun.supervisor.console.pages import (
    deliveries,
    downloads,
    monitoring,
    overview,
    plugins,
    session,
    tenants,
)
from hookrun.supervisor.console.rendering import ASSETS
from hookrun.supervisor.console.visit import SITE, Page, Site, Visit, status_of

# A plugin's settings at their largest, percent-encoded, as they were and as they are to be.
_FORM_BYTES: Final = 4 * 1024 * 1024
# Anybody can send this one: a token, and the address to go on to.
_LOGIN_BYTES: Final = 64 * 1024
_UNKNOWN_HOST: Final = (
    "The console does not answer to this name. Use its IP address, or allow the name with "
    "`hookctl serve --allow-host NAME`.\n"
)


class Console:
    def __init__(
        self, api: Client | AsyncTenant, token: str | None, hosts: Collection[str] | None
    ) -> None:
        self._api = api
        self._login = None if token is None else Login(token)
        self._hosts = None if hosts is None else HostNames(hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await _OPEN(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        links = Links(quote(scope.get("root_path", "").rstrip("/")))
        # The parameters of the application's own route are not ours.
        scope = {**scope, "path_params": {}, SITE: Site(self._api, self._login, links)}
        await self._choose(Request(scope))(scope, receive, send_with_headers)

    def _choose(self, request: Request) -> ASGIApp:
        """Each app holds only the routes for those who are sent to it."""
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        is_host = isinstance(self._api, Client)
        if is_host and path in ("/healthz", "/readyz"):
            return _PROBES
        if self._hosts and not self._hosts.admit(request):
            return PlainTextResponse(_UNKNOWN_HOST, 421)
        if request.method not in ("GET", "HEAD") and is_cross_site(request):
            return PlainTextResponse("Another site cannot make changes here.\n", 403)
        if path.startswith("/static/"):
            return _OPEN
        if self._login and (path in ("/login", "/logout") or not self._login.admits(request)):
            return _LOGIN
        return _HOST if is_host else _TENANT


async def _asset(request: Request) -> Response:
    if (asset := ASSETS.get(request.path_params["name"])) is None:
        raise HTTPException(404)
    lasting = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(asset.content, headers=lasting, media_type=asset.media_type)


async def _error_page(request: Request, error: Exception) -> Response:
    # Outside any tenant that the address names, since that may be what is wrong.
    visit = Visit(Request({**request.scope, "path_params": {}}))
    if isinstance(error, HookError):
        status, message, code = status_of(error), visit.words_for(error), error.code
    else:
        assert isinstance(error, HTTPException)
        status, message, code = error.status_code, error.detail, None
    return await visit.html("error.html", status, message=message, code=code, http_status=status)


def _routes(pages: Iterable[Page], prefix: str = "") -> list[Route]:
    return [
        Route(prefix + page.path, page.answer, methods=["GET", "POST"] if page.actions else ["GET"])
        for page in pages
    ]


def _app(*routes: BaseRoute, most_bytes: int = _FORM_BYTES) -> Starlette:
    handlers = {HookError: _error_page, HTTPException: _error_page}
    return Starlette(routes=routes, exception_handlers=handlers, max_body_size=most_bytes)


_EVERY_TENANTS: Final = [*overview.PAGES, *deliveries.PAGES, *plugins.PAGES]
_OPEN: Final = _app(Route("/static/{name}", _asset))
_PROBES: Final = _app(Route("/healthz", monitoring.healthz), Route("/readyz", monitoring.readyz))
_LOGIN: Final = _app(
    Route("/login", session.log_in, methods=["POST"]),
    Route("/logout", session.log_out, methods=["POST"]),
    Route("/{anything:path}", session.ask_for_token, methods=["GET", "POST"]),
    most_bytes=_LOGIN_BYTES,
)
_TENANT: Final = _app(*_routes(_EVERY_TENANTS))
_HOST: Final = _app(
    Route("/metrics", monitoring.metrics),
    *_routes([*_EVERY_TENANTS, *downloads.PAGES, *tenants.PAGES]),
    *_routes(_EVERY_TENANTS, "/tenants/{tenant}"),
)

"""One request: whose API it may use, what it says, and how it is answered."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hookrun.supervisor import AsyncTenant, Client, HookError
from hookrun.supervisor.console.access import Login
from hookrun.supervisor.console.links import Links, name_in
from hookrun.supervisor.console.rendering import render

SITE: Final = "hookrun.console"
_MOST_FIELDS: Final = 10_000

Form = ImmutableMultiDict[str, str]


class Site(NamedTuple):
    """What a request's scope holds under `SITE`."""

    api: Client | AsyncTenant
    login: Login | None
    links: Links


class Visit:
    def __init__(self, request: Request) -> None:
        site: Site = request.scope[SITE]
        self.request = request
        self.login = site.login
        self.top = self.link = site.links
        # The host, if this is its console, even on the pages of one of its tenants.
        self.operator = site.api if isinstance(site.api, Client) else None
        self.api = site.api
        if self.operator and "tenant" in request.path_params:
            self.api = self.operator.tenant(self.name("tenant"))
            self.link = self.top.of_tenant(self.name("tenant"))
        self.tenant = None if isinstance(self.api, Client) else self.api.name
        self.form = Form()
        self.problem: HookError | None = None
        self.done: str | None = None

    @property
    def host(self) -> Client:
        """For the pages that only the host has."""
        assert isinstance(self.api, Client)
        return self.api

    def name(self, parameter: str = "id") -> str:
        return name_in(self.request.path_params[parameter])

    def query(self, name: str) -> Any:
        """Unchecked: the API checks its arguments."""
        return self.request.query_params.get(name, "").strip() or None

    def number(self, name: str) -> int | None:
        text = self.form.get(name) or self.query(name)
        try:
            return None if text is None else int(text)
        except ValueError:
            raise HTTPException(400, f"`{name}` must be a whole number.") from None

    async def read_form(self) -> None:
        try:
            body = (await self.request.body()).decode(errors="replace")
            self.form = Form(parse_qsl(body, keep_blank_values=True, max_num_fields=_MOST_FIELDS))
        except ClientDisconnect:
            raise HTTPException(400, "The form did not arrive whole.") from None
        except ValueError:
            raise HTTPException(413, "The form has too many fields.") from None

    def words_for(self, error: HookError) -> str:
        """The host's own trouble names its paths and servers, which are no tenant's business."""
        if self.operator or error.fault != "host":
            return error.message
        return "The service has a problem of its own. Try again later."

    async def page(self, template: str, section: str, **values: Any) -> Response:
        sections = ["deliveries", "plugins"]
        if isinstance(self.api, Client):
            sections.insert(0, "downloads")
            sections += ["tenants"] if await self.api.tenants.list(limit=1) else []
            sections += ["nodes"] if await self.api.nodes() else []
        status = status_of(self.problem) if self.problem else 200
        return await self.html(template, status, section=section, sections=sections, **values)

    async def html(self, template: str, status: int = 200, **values: Any) -> Response:
        # In a thread, since this loop may be the one that runs hooks.
        values |= {"visit": self, "link": self.link}
        return HTMLResponse(await run_in_threadpool(render, template, values), status)


class Page(NamedTuple):
    """A page's forms post to its own address. Each names an action, which says where to go next."""

    path: str
    show: Callable[[Visit], Awaitable[Response]]
    actions: Mapping[str, Callable[[Visit], Awaitable[str]]] = {}
    # What to say after an action, by the `done` in the address that it gave.
    results: Mapping[str, str] = {}

    async def answer(self, request: Request) -> Response:
        visit = Visit(request)
        if visit.operator and visit.tenant and not await visit.operator.tenants.get(visit.tenant):
            raise HTTPException(404, "There is no such tenant.")
        if request.method != "POST":
            visit.done = self.results.get(visit.query("done"))
            return await self.show(visit)
        await visit.read_form()
        if (action := self.actions.get(visit.form.get("action", ""))) is None:
            raise HTTPException(400, "This page has no such action.")
        try:
            return RedirectResponse(await action(visit), 303)
        except HookError as error:
            visit.problem = error
        return await self.show(visit)


def status_of(error: HookError) -> int:
    if error.code.startswith("host.unknown_"):
        return 404
    return 503 if error.fault == "host" else 400

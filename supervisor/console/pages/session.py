"""Logging in with the token, and out again."""

import re
from typing import Final
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from hookrun.supervisor.console.visit import Visit

_CHALLENGE: Final = {"WWW-Authenticate": 'Bearer realm="hookrun"'}
# What follows the console's own address. Nothing of this shape leads out of it.
_ONWARD: Final = re.compile(r"([\w~-][\w~.-]*/?)*+(\?[!-~]*)?", re.ASCII)


async def ask_for_token(request: Request) -> Response:
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse("Send the token as `Authorization: Bearer`.\n", 401, _CHALLENGE)
    path, query = quote(request.path_params["anything"]), request.scope["query_string"]
    onward = f"{path}?{query.decode('latin-1')}" if query else path
    return await _form(Visit(request), "" if path in ("login", "logout") else onward, wrong=False)


async def log_in(request: Request) -> Response:
    visit = Visit(request)
    assert visit.login
    await visit.read_form()
    onward = visit.form.get("onward", "")
    if not visit.login.accepts(visit.form.get("token", "")):
        return await _form(visit, onward, wrong=True)
    response = RedirectResponse(visit.top() + (onward if _ONWARD.fullmatch(onward) else ""), 303)
    visit.login.begin(request, response, visit.top())
    return response


async def log_out(request: Request) -> Response:
    visit = Visit(request)
    assert visit.login
    response = RedirectResponse(visit.top(), 303)
    visit.login.end(request, response, visit.top())
    return response


async def _form(visit: Visit, onward: str, *, wrong: bool) -> Response:
    response = await visit.html("login.html", 401, onward=onward, wrong=wrong)
    response.headers.update(_CHALLENGE)
    return response

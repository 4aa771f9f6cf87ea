"""Who may see the console, and from where it may be changed."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Collection
from typing import Final

from itsdangerous import TimestampSigner
from starlette.requests import Request
from starlette.responses import Response

from hookrun.supervisor import HookError

SESSION_SECONDS: Final = 30 * 24 * 3600
# On every response. Not `no-referrer`, under which a browser gives a form's Origin as "null".
HEADERS: Final = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_TOKEN: Final = re.compile(r"[!-~]{16,1024}")
_NAME: Final = re.compile(r"[\w.-]+", re.ASCII)
_HOST_HEADER: Final = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


class Login:
    """The token opens a session. Its cookie is a signed time, so a new token ends them all."""

    def __init__(self, token: str) -> None:
        if not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            raise _invalid("token", "must be 16 to 1,024 ASCII characters, with no space")
        self._token = token.encode()
        self._signer = TimestampSigner(token, "hookrun console", digest_method=hashlib.sha256)

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(errors="replace"), self._token)

    def admits(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.accepts(token):
            return True
        return self._signer.validate(request.cookies.get(_cookie(request), ""), SESSION_SECONDS)

    def begin(self, request: Request, response: Response, path: str) -> None:
        response.set_cookie(
            _cookie(request),
            self._signer.sign("session").decode(),
            max_age=SESSION_SECONDS,
            path=path,
            # Behind a proxy that ends TLS, only the browser's word tells.
            secure=request.headers.get("origin", request.scope["scheme"]).startswith("https"),
            httponly=True,
            samesite="lax",
        )

    def end(self, request: Request, response: Response, path: str) -> None:
        response.delete_cookie(_cookie(request), path=path)


class HostNames:
    """Another site can point a name of its own at this machine, but not an address."""

    def __init__(self, names: Collection[str]) -> None:
        if isinstance(names, str) or not all(map(_is_host, names)):
            raise _invalid("hosts", "must be names such as nas.local, with no scheme or port")
        self._names = {"localhost", *map(_canonical, names)}

    def admit(self, request: Request) -> bool:
        found = _HOST_HEADER.fullmatch(request.headers.get("host", ""))
        name = _canonical(found[1] or found[2]) if found else ""
        return name in self._names or _is_address(name)


def is_cross_site(request: Request) -> bool:
    """Browsers say where a POST comes from. Whatever does not is no browser, and has no cookie."""
    headers = request.headers
    # It is sent only over HTTPS and to loopback.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _cookie(request: Request) -> str:
    """Cookies ignore ports, and one machine may serve several homes."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"hookrun_{port if port.isascii() and port.isdigit() else 'session'}"


def _canonical(name: str) -> str:
    return name.lower().removesuffix(".")


def _is_host(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name) or _is_address(name))


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _invalid(argument: str, rule: str) -> HookError:
    message = f"The console's {argument} {rule}."
    return HookError("host.invalid_argument", message, details={"argument": argument})

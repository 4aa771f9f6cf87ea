"""Asking an OCI registry for something: its token service, and the hosts that it redirects to.

A registry names both itself, so neither is contacted unless the operator has listed it.
"""

import re
from typing import Annotated, Final
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB
from hookrun.protocol.text import well_formed
from hookrun.supervisor.net.route import Location
from hookrun.supervisor.plugins.https import HttpsClient, Response, refused, unavailable
from hookrun.supervisor.settings.packages import PackageSettings

_TOKEN_ANSWER_BYTES: Final = 64 * KIB
_CHALLENGE_CHARACTERS: Final = 4 * KIB
_BEARER: Final = re.compile(r"(?:^|,) *bearer +(.*)", re.IGNORECASE)
_PARAMETER: Final = re.compile(r'\b(\w+) *= *(?:"([^"]*)"|([^ ,]*))')
_CHECK_CREDENTIALS: Final = "; check its entry in `packages.credentials_file`"

_Token = Annotated[str, Meta(pattern=r"\A[!-~]*\Z")]


class _TokenAnswer(Struct, frozen=True):
    token: _Token | None = None
    access_token: _Token | None = None


class RegistryAccess:
    def __init__(
        self,
        client: HttpsClient,
        settings: PackageSettings,
        registry: str,
        name: str,
        credentials: str | None,
    ) -> None:
        self._client = client
        self._settings = settings
        self._registry = registry
        self._name = name
        self._credentials = credentials
        self._authorization = credentials

    def location(self, path: str) -> Location:
        return Location.parse(f"https://{self._registry}/v2/{self._name}/{path}")

    async def get(self, at: Location, accept: str, limit: int) -> Response:
        """The answer is a 200 or a 404. `at` must be on the registry: it is sent credentials."""
        response = await self._ask(at, accept, limit)
        if response.status == 401 and (challenge := _bearer_challenge(response.challenges)):
            # Once for each request, since a token may last no more than a minute.
            self._authorization = f"Bearer {await self._token(challenge)}"
            response = await self._ask(at, accept, limit)
        if response.moved_to is not None:
            at = Location.parse(response.moved_to, at)
            response = await self._client.follow(at, limit, self._check_blob_host)
        elif response.status in (401, 403):
            raise refused(at, response.status, _CHECK_CREDENTIALS)
        if response.status not in (200, 404):
            raise refused(at, response.status)
        return response

    async def _ask(self, at: Location, accept: str, limit: int) -> Response:
        headers = {"authorization": self._authorization} if self._authorization else {}
        return await self._client.get(at, limit, {**headers, "accept": accept})

    async def _token(self, challenge: dict[str, str]) -> str:
        realm = Location.parse(challenge["realm"])
        if not _is_host(realm, self._settings.token_services.get(self._registry, "")):
            raise self._unlisted("asks for a token from", "token_services", f'"{realm.authority}"')
        query = {"scope": challenge.get("scope") or f"repository:{self._name}:pull"}
        if "service" in challenge:
            query["service"] = challenge["service"]
        at = Location.parse(f"{realm.href}{'&' if '?' in realm.href else '?'}{urlencode(query)}")
        # A stored token is the registry's own, and of no use to anyone else.
        login = self._credentials or ""
        headers = {"authorization": login} if login.startswith("Basic ") else {}
        response = await self._client.get(at, _TOKEN_ANSWER_BYTES, headers)
        if response.status != 200:
            denied = response.status in (401, 403)
            raise refused(at, response.status, _CHECK_CREDENTIALS if denied else "")
        try:
            answer = msgspec.json.decode(response.body, type=_TokenAnswer)
        except (ValueError, RecursionError):
            answer = _TokenAnswer()
        if token := answer.token or answer.access_token:
            return token
        raise unavailable(f"{realm.authority} answered without a token", retryable=False)

    def _check_blob_host(self, at: Location) -> None:
        listed = self._settings.blob_hosts.get(self._registry, ())
        if not any(_is_host(at, entry) for entry in listed):
            hosts = ", ".join(f'"{host}"' for host in (*listed, at.authority))
            raise self._unlisted("redirects to", "blob_hosts", f"[{hosts}]")

    def _unlisted(self, does: str, setting: str, value: str) -> HookError:
        line = f'packages.{setting}."{self._registry}" = {value}'
        advice = f"the registry {does} a host that is not listed. To allow it, set `{line}`"
        return unavailable(advice, retryable=False)


def _bearer_challenge(header: str) -> dict[str, str] | None:
    bearer = _BEARER.search(well_formed(header[:_CHALLENGE_CHARACTERS]))
    found = _PARAMETER.findall(bearer[1]) if bearer else []
    # The first of each name: another scheme's may follow.
    parameters = {name.lower(): quoted or bare for name, quoted, bare in reversed(found)}
    return parameters if "realm" in parameters else None


def _is_host(at: Location, entry: str) -> bool:
    entry = entry.removesuffix(":443")
    return at.authority.endswith(entry[1:]) if entry.startswith("*.") else at.authority == entry

"""One ConfigMap, read and replaced through the Kubernetes API."""

import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Final

import httpx
import msgspec
from msgspec import Meta, Struct

from hookrun.protocol.codes import HostCode, KubernetesCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.pacing import Backoff
from hookrun.supervisor.clock import Clock, sleep
from hookrun.supervisor.settings.cluster import KubernetesSettings
from hookrun.supervisor.tools.threads import in_thread

Data = dict[str, str]
# Given what the ConfigMap holds, returns what it should hold.
Edit = Callable[[Data], Awaitable[Data]]

_ATTEMPTS: Final = 8
_PAUSES: Final = Backoff(0.02, 1)
_ADVICE: Final = {
    401: "Check the token in `kubernetes.account`.",
    403: "The account needs `get` and `update` on it.",
    404: "Make it first, with no data.",
}


class _Metadata(Struct, frozen=True, rename="camel"):
    # Without one, a PUT would overwrite whatever is there.
    resource_version: Annotated[str, Meta(min_length=1)]


class _Stored(Struct, frozen=True):
    metadata: _Metadata
    data: Data = {}


class ConfigMap:
    def __init__(self, client: httpx.AsyncClient, namespace: str, name: str, clock: Clock) -> None:
        self._client = client
        self._path = f"/api/v1/namespaces/{namespace}/configmaps/{name}"
        self._shown = f"the ConfigMap {namespace}/{name}"
        self._clock = clock

    async def change(self, edit: Edit) -> Data:
        """Returns what it then holds.

        Each attempt edits a fresh copy, and a PUT lands only on the version that was read. So of
        the attempts whose answers were lost, none can land after a later one.
        """
        for failures in range(1, _ATTEMPTS):
            try:
                return await self._attempt(edit)
            except HookError as error:
                if error.code != KubernetesCode.UNAVAILABLE:
                    raise
            await sleep(self._clock, _PAUSES.delay(failures))
        return await self._attempt(edit)

    async def _attempt(self, edit: Edit) -> Data:
        body = await self._request("GET")
        try:
            whole = msgspec.json.decode(body)
            before = msgspec.convert(whole, _Stored).data
        except msgspec.DecodeError as error:
            problem = f"`kubernetes.server` did not answer with {self._shown} ({error})."
            raise HookError(KubernetesCode.REFUSED, problem) from None
        if (after := await edit(before)) != before:
            await self._request("PUT", whole | {"data": after})
        return after

    async def _request(self, method: str, document: Any = None) -> bytes:
        try:
            response = await self._client.request(method, self._path, json=document)
        except httpx.RequestError as error:
            raise self._unavailable(str(error) or type(error).__name__) from None
        if (status := response.status_code) == 200:
            return response.content
        why = f"a {method} got {status}"
        with suppress(ValueError, LookupError, TypeError):
            why += f": {response.json()['message']:.300}"
        if status in (408, 409, 429) or status >= 500:
            raise self._unavailable(why)
        problem = f"Kubernetes refuses {self._shown} ({why}). {_ADVICE.get(status, '')}"
        raise HookError(KubernetesCode.REFUSED, problem.strip())

    def _unavailable(self, why: str) -> HookError:
        problem = f"Cannot write {self._shown} just now ({why}). Try again."
        return HookError(KubernetesCode.UNAVAILABLE, problem)


@asynccontextmanager
async def open_config_map(settings: KubernetesSettings, clock: Clock) -> AsyncIterator[ConfigMap]:
    token, namespace, trust = await in_thread(_read_account, Path(settings.account))
    async with httpx.AsyncClient(
        base_url=settings.server,
        headers={"authorization": f"Bearer {token}", "user-agent": "hookrun"},
        verify=trust,
        timeout=settings.timeout,
        trust_env=False,
    ) as client:
        yield ConfigMap(client, namespace, settings.config_map, clock)


def _read_account(folder: Path) -> tuple[str, str, ssl.SSLContext]:
    def line(name: str, pattern: str) -> str:
        text = (folder / name).read_text("utf-8-sig", errors="replace").strip()
        if not re.fullmatch(pattern, text):
            raise ValueError(f"its `{name}` is malformed")
        return text

    # From Python 3.13 the default context is strict, and refuses the CAs of older clusters.
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        trust.load_verify_locations(cadata=(folder / "ca.crt").read_text("utf-8-sig"))
        return line("token", "[!-~]+"), line("namespace", "[a-z0-9-]+"), trust
    except (OSError, ValueError) as error:
        problem = f"`kubernetes.account`: cannot use {folder}: {error}"
        raise HookError(HostCode.INVALID_SETTINGS, problem) from None

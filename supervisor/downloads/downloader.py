"""A plain downloader: one stream, from the first of a task's URLs that works."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from email.message import Message
from email.utils import collapse_rfc2231_value
from http.client import responses
from pathlib import Path
from typing import Final
from urllib.parse import unquote

from hookrun.journal.store.cookies import Cookie
from hookrun.protocol.codes import HostCode, HttpCode
from hookrun.protocol.errors import HookError, shortages
from hookrun.protocol.names import UNNAMED, bare_name, numbered, portable
from hookrun.protocol.tasks import Request
from hookrun.protocol.text import clipped, well_formed
from hookrun.supervisor.net.cookies import applies, cookie_header, parse_set_cookie
from hookrun.supervisor.net.hops import ORIGIN_BOUND_HEADERS
from hookrun.supervisor.net.policy import Address, NetworkPolicy
from hookrun.supervisor.net.route import Hop, Incoming, Location, Origin, header_bytes
from hookrun.supervisor.net.sockets import SocketRoute
from hookrun.supervisor.settings.network import NetworkSettings
from hookrun.supervisor.tools.threads import run_loop

# The bytes so far, and how many there are in all if the server says.
OnProgress = Callable[[int, int | None], None]

STALL_SECONDS: Final = 30
MAX_REDIRECTS: Final = 20


@shortages()
def download(
    task: Request,
    *,
    on_progress: OnProgress | None = None,
    ca_file: str | None = None,
    proxy: str | None = None,
) -> Path:
    """Fetch into a new `*.part` folder in `save_dir`, and return the file.

    `ca_file` and `proxy` are the settings under `network`; a task's own proxy comes first. Remove
    the folder once the file has been moved on. A failure leaves nothing behind.
    """
    try:
        network = NetworkSettings(
            proxy=task.proxy or proxy, ca_file=ca_file and os.path.abspath(ca_file)
        )
    except ValueError as error:
        raise HookError(HostCode.INVALID_ARGUMENT, str(error)) from None
    with _writing_to(task.save_dir):
        os.makedirs(task.save_dir, exist_ok=True)
        folder = Path(tempfile.mkdtemp(".part", "hookctl-", task.save_dir))
        try:
            show = on_progress or (lambda *_: None)
            return run_loop(_from_any_mirror(network, task, folder, show))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


@contextmanager
def _writing_to(save_dir: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot write to {save_dir}: {error.strerror or error}"
        raise HookError(HostCode.DOWNLOAD_FAILED, problem) from error


class _Anywhere(NetworkPolicy):
    """The policy restrains plugins. A task's URLs were checked when it was created."""

    def permits(self, host: str, address: Address) -> bool:
        return True

    async def admit_host(self, host: str) -> None:
        pass


async def _from_any_mirror(
    network: NetworkSettings, task: Request, folder: Path, on_progress: OnProgress
) -> Path:
    problems = []
    route = SocketRoute(_Anywhere(network))
    try:
        for uri in task.uris:
            try:
                return await _from_mirror(route, uri, task, folder, on_progress)
            except TimeoutError:
                cause = f"the server was silent for {STALL_SECONDS} s"
            except HookError as error:
                if error.code not in tuple(HttpCode):
                    raise
                cause = error.message
            # Plugins are shown this message, and a query may hold a credential.
            problems.append(f"{uri.partition('?')[0][:256]}: {cause}")
            for partial in folder.iterdir():
                partial.unlink()
    finally:
        await route.close()
    summary = clipped("; ".join(problems), 4096)
    raise HookError(HostCode.DOWNLOAD_FAILED, f"cannot download {summary}")


async def _from_mirror(
    route: SocketRoute, uri: str, task: Request, folder: Path, on_progress: OnProgress
) -> Path:
    async with asyncio.timeout(STALL_SECONDS) as stall, _open(route, uri, task) as (at, response):
        length = "".join(response.values("content-length"))
        total = int(length) if length.isdecimal() else None
        # Inside the request, which would take the disk's errors for the network's.
        with _writing_to(task.save_dir):
            path = _create(folder, task.filename or _suggested_name(at, response))
            with path.open("wb") as file:
                on_progress(0, total)
                async for piece in response.body:
                    file.write(piece)
                    on_progress(file.tell(), total)
                    stall.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
    return path


@asynccontextmanager
async def _open(
    route: SocketRoute, uri: str, task: Request
) -> AsyncIterator[tuple[Location, Incoming]]:
    at = Location.parse(uri)
    own_origins = [at.origin]
    if at.origin == Origin("http", at.origin.host, 80):
        own_origins.append(Origin("https", at.origin.host, 443))
    # Some sites set a cookie on the way that the file's own address asks for.
    jar: dict[tuple[str, str, str], Cookie] = {}
    for _ in range(MAX_REDIRECTS + 1):
        host, now = at.origin.host, int(time.time() * 1000)
        cookies = cookie_header([each for each in jar.values() if applies(each, host, now)], at)
        headers = _headers(task, cookies, at_home=at.origin in own_origins)
        async with route.send(Hop("GET", at, headers, None)) as response:
            if 200 <= response.status < 300:
                yield at, response
                return
        if response.moved_to is None:
            status = f"HTTP {response.status} {responses.get(response.status, '')}"
            raise HookError(HttpCode.NETWORK, status.strip())
        for line in response.values("set-cookie"):
            if cookie := parse_set_cookie(line, host, now):
                jar[cookie.domain, cookie.path, cookie.name] = cookie
        at = Location.parse(response.moved_to, at)
    raise HookError(HttpCode.TOO_MANY_REDIRECTS, f"redirected more than {MAX_REDIRECTS} times")


def _headers(task: Request, cookies: str, *, at_home: bool) -> dict[str, str]:
    given: dict[str, list[str]] = {}
    for name, value in task.headers:
        if at_home or name.lower() not in (*ORIGIN_BOUND_HEADERS, "host"):
            given.setdefault(name.lower(), []).append(value.strip(" \t"))
    if cookies:
        given.setdefault("cookie", []).append(cookies)
    joined = {name: ("; " if name == "cookie" else ", ").join(it) for name, it in given.items()}
    # The file is saved as it arrives, so it must not arrive in a wrapping.
    return {"user-agent": "hookctl", "accept": "*/*", **joined, "accept-encoding": "identity"}


def _suggested_name(at: Location, response: Incoming) -> str:
    header = next(iter(response.values("content-disposition")), "")
    if well_formed(header) != header:
        header = header_bytes(header).decode("latin-1")  # HTTP's own, older encoding.
    disposition = Message()
    disposition["Content-Disposition"] = header
    # `filename*` is listed after the plain `filename` that servers add for old clients.
    names = [
        collapse_rfc2231_value(value)
        for key, value in disposition.get_params([], "Content-Disposition")
        if key == "filename"
    ]
    for given in (*reversed(names), unquote(at.target.partition("?")[0])):
        if name := bare_name(given.rpartition("/")[2]):
            return name
    return UNNAMED


def _create(folder: Path, name: str) -> Path:
    name = numbered(name, 0, os.pathconf(folder, "PC_NAME_MAX"), directory=False)
    try:
        (path := folder / name).touch(exist_ok=False)
    except OSError:
        # Volumes differ in the error by which they refuse a character.
        (path := folder / portable(name)).touch(exist_ok=False)
    return path

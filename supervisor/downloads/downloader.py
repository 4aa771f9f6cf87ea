"""A plain downloader: one stream, from the first of a task's URLs that works."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from email.message import Message
from email.utils import collapse_rfc2231_value
from pathlib import Path
from typing import Final

import httpx

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Request
from hookrun.protocol.text import clipped, printable

# The bytes so far, and how many there are in all if the server says.
OnProgress = Callable[[int, int | None], None]

STALL_SECONDS: Final = 30
MAX_REDIRECTS: Final = 20
_EXTENSION_BYTES: Final = 16


def download(
    task: Request, *, on_progress: OnProgress | None = None, ca_file: str | None = None
) -> Path:
    """Fetch into a new `*.part` folder in `save_dir`, and return the file.

    Remove the folder once the file has been moved on. A failure leaves nothing behind.
    """
    try:
        os.makedirs(task.save_dir, exist_ok=True)
        folder = Path(tempfile.mkdtemp(".part", "hookctl-", task.save_dir))
        try:
            with _client(task, ca_file) as client:
                return _from_any_mirror(client, task, folder, on_progress or (lambda *_: None))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        problem = f"cannot write to {task.save_dir}: {error.strerror or error}"
        raise HookError(HostCode.DOWNLOAD_FAILED, problem) from None


def _client(task: Request, ca_file: str | None) -> httpx.Client:
    tls = httpx.create_ssl_context()
    if ca_file:
        try:
            tls.load_verify_locations(ca_file)
        except OSError as error:
            problem = f"`network.ca_file` is not a readable file of PEM certificates: {error}"
            raise HookError(HostCode.DOWNLOAD_FAILED, problem) from None
    proxy = None
    if task.proxy:
        encrypted = task.proxy.startswith("https:")
        proxy = httpx.Proxy(task.proxy, ssl_context=tls if encrypted else None)
    return httpx.Client(
        headers={"User-Agent": "hookctl"},
        proxy=proxy,
        verify=tls,
        timeout=STALL_SECONDS,
        trust_env=False,
    )


def _from_any_mirror(
    client: httpx.Client, task: Request, folder: Path, on_progress: OnProgress
) -> Path:
    problems = []
    for uri in task.uris:
        try:
            with closing(_open(client, uri, task.headers)) as response:
                name = _fitted(task.filename or _suggested_name(response), folder)
                _save(response, folder / name, on_progress)
                return folder / name
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            # Plugins are shown this message, and a query may hold a credential.
            problems.append(f"{uri.partition('?')[0][:256]}: {str(error) or type(error).__name__}")
            for partial in folder.iterdir():
                partial.unlink()
    summary = clipped("; ".join(problems), 4096)
    raise HookError(HostCode.DOWNLOAD_FAILED, f"cannot download {summary}")


def _open(client: httpx.Client, uri: str, headers: list[tuple[str, str]]) -> httpx.Response:
    encoded = [(name.encode(), value.strip(" \t").encode()) for name, value in headers]
    request = client.build_request("GET", uri, headers=encoded)
    # The file is saved as it arrives, so it must not arrive in a wrapping.
    request.headers["Accept-Encoding"] = "identity"
    origin, cookie = _origin(request.url), request.headers.get("Cookie")
    for _ in range(MAX_REDIRECTS + 1):
        response = client.send(request, stream=True)
        if response.is_success:
            return response
        response.close()
        if response.next_request is None:
            raise httpx.HTTPError(f"HTTP {response.status_code} {response.reason_phrase}")
        request = response.next_request
        # httpx drops the caller's cookie at every redirect, even within one site.
        if cookie and _origin(request.url) == origin:
            request.headers["Cookie"] = "; ".join([cookie, *request.headers.get_list("Cookie")])
    raise httpx.HTTPError(f"redirected more than {MAX_REDIRECTS} times")


def _origin(url: httpx.URL) -> tuple[str, bytes]:
    return url.scheme, url.netloc


def _save(response: httpx.Response, path: Path, on_progress: OnProgress) -> None:
    length = response.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() else None
    on_progress(0, total)
    with path.open("xb") as file:
        for piece in response.iter_raw():
            file.write(piece)
            on_progress(response.num_bytes_downloaded, total)


def _suggested_name(response: httpx.Response) -> str:
    disposition = Message()
    disposition["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    # `filename*` is listed after the plain `filename` that servers add for old clients.
    names = [
        collapse_rfc2231_value(value)
        for key, value in disposition.get_params([], "Content-Disposition")
        if key == "filename"
    ]
    for given in (*reversed(names), response.url.path):
        name = given.replace("\\", "/").rpartition("/")[2]
        if name := "".join(c if printable(c) == c else "_" for c in name).strip(". "):
            return name
    return "download"


def _fitted(name: str, folder: Path) -> str:
    most = os.pathconf(folder, "PC_NAME_MAX")
    if len(os.fsencode(name)) <= most:
        return name
    stem, extension = os.path.splitext(name)
    extension = clipped(extension, _EXTENSION_BYTES)
    return clipped(stem, most - len(extension.encode())) + extension

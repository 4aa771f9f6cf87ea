"""What may be handed to a download engine, whether a user or a hook proposes it.

Engines parse URLs in their own ways, so a URL is admitted only if every parser reads it alike.
No message quotes a URL, proxy or header value: any of them can hold a secret.
"""

import base64
import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final
from urllib.parse import quote, unquote

from ada_url import URL, HostType

from hookrun.protocol import limits
from hookrun.protocol.dto import Header, TaskType, check_headers
from hookrun.protocol.text import well_formed

_HOOK_SCHEMES: Final = ("http", "https")
_USER_SCHEMES: Final = (*_HOOK_SCHEMES, "ftp", "magnet")
_DEFAULT_PORTS: Final = {"http": 80, "https": 443, "ftp": 21}
_HOST_CHARACTERS: Final = 254

_STRAY_PERCENT: Final = "%(?![0-9A-Fa-f]{2})"
# What to look for, the reason it is refused under, and the explanation.
_FORBIDDEN: Final = (
    (r"[\x00-\x1f\x7f]", "controlCharacter", "holds a control character; remove it"),
    (r"[\ud800-\udfff]", "invalidUnicode", "is not valid Unicode; percent-encode its bytes"),
    (_STRAY_PERCENT, "invalidPercentEncoding", "has a stray `%`; write it as %25"),
    (
        r'[ <>"`{}|^]',
        "unescapedCharacter",
        'holds a space or one of <>"`{}|^; percent-encode it (a space is %20)',
    ),
)
# One pass that clears most URLs of all of the above.
_SUSPECT = re.compile(r'[\x00-\x20\x7f\ud800-\udfff%<>"`{}|^]')
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*+):(//)?([^/?#]*+)([^?#]*+)(\?[^#]*+)?")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]*)(?::(.*))?")
_PORT = re.compile("[0-9]{1,5}")
_DOT_SEGMENT = re.compile(r"/(?:\.|%2[Ee]){1,2}(?=/|\Z)")
_MAGNET_TOPIC = re.compile(r"[?&]xt(?:\.[0-9]+)?=[^&]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_PROXY = re.compile(r"(?:(https?)://)?(?:([^/?#@]*)@)?([^/?#@]+)/?", re.IGNORECASE | re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_INFO_HASH = re.compile("[0-9A-Fa-f]{40}|[A-Za-z2-7]{32}")


class SourceRefused(ValueError):
    """`reason` is a stable name; the text says what to change."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


def admit_uris(uris: Sequence[str], *, from_hook: bool) -> list[str]:
    """The URLs in the form that the engine gets. Admitting that form again changes nothing."""
    if not uris:
        raise SourceRefused("noSources", "`uris` is empty; give at least one URL")
    if len(uris) > limits.URLS:
        raise SourceRefused("tooManySources", f"`uris` has more than {limits.URLS} URLs")
    schemes = _HOOK_SCHEMES if from_hook else _USER_SCHEMES
    admitted: list[str] = []
    try:
        for uri in uris:
            admitted.append(_engine_form(uri, schemes))
    except SourceRefused as refusal:
        raise SourceRefused(refusal.reason, f"`uris[{len(admitted)}]` {refusal}") from None
    return admitted


def _engine_form(uri: str, schemes: tuple[str, ...]) -> str:
    _check_length(uri)
    if _SUSPECT.search(uri):
        for pattern, reason, explanation in _FORBIDDEN:
            if re.search(pattern, uri):
                raise SourceRefused(reason, explanation)
    parts = _URL.match(uri)
    if parts is None:
        raise SourceRefused("missingScheme", "has no scheme; start it with https:// or http://")
    scheme, slashes, authority, path, query = parts.groups("")
    scheme = scheme.lower()
    if scheme not in schemes:
        raise SourceRefused("unsupportedProtocol", f"must use one of: {', '.join(schemes)}")
    if scheme == "magnet":
        if slashes or authority or path or not _MAGNET_TOPIC.search(query):
            raise SourceRefused("ambiguousStructure", "must have the form magnet:?xt=...")
        form = f"magnet:{query}"
    else:
        if "\\" in authority or "\\" in path:
            raise SourceRefused("ambiguousBackslash", "holds a backslash; write `/` or %5C")
        if not slashes or (path and not authority):
            raise SourceRefused("ambiguousStructure", "needs exactly two slashes before its host")
        origin = _origin(scheme, authority)
        if ("/." in path or "/%" in path) and _DOT_SEGMENT.search(path):
            raise SourceRefused("ambiguousStructure", "has a `.` or `..` segment; resolve it")
        if query == "?":
            raise SourceRefused("ambiguousStructure", "has an empty query; remove the `?`")
        form = f"{origin}{path or '/'}{query}"
    if not form.isascii():
        form = _NON_ASCII.sub(lambda run: quote(run[0]), form)
    if form != uri:
        _check_length(form)
    return form


def _check_length(uri: str) -> None:
    if len(uri) > limits.URL_BYTES or (not uri.isascii() and _size(uri) > limits.URL_BYTES):
        raise SourceRefused("urlTooLong", f"is longer than {limits.URL_BYTES} bytes once encoded")


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


@lru_cache(maxsize=128)
def _origin(scheme: str, authority: str) -> str:
    if "@" in authority:
        raise SourceRefused(
            "credentialsInUrl", "holds credentials; send them in an Authorization header"
        )
    host, port = _host_and_port(authority)
    if port is None or port == _DEFAULT_PORTS[scheme]:
        return f"{scheme}://{host}"
    return f"{scheme}://{host}:{port}"


def _host_and_port(authority: str) -> tuple[str, int | None]:
    parts = _HOST_AND_PORT.fullmatch(authority)
    written, port = parts.groups() if parts else ("", None)
    # No name server takes a longer one, and converting it to punycode takes quadratic time.
    if len(written) > _HOST_CHARACTERS:
        raise SourceRefused("invalidHost", f"has a host of over {_HOST_CHARACTERS} characters")
    try:
        url = URL(f"http://{written}/")
    except ValueError:
        raise SourceRefused("invalidHost", "has no valid host name or address") from None
    host = url.hostname
    if _SUSPECT.search(host):
        # IDNA maps some wide punctuation to its ASCII form.
        raise SourceRefused("invalidHost", "has no valid host name or address")
    if "%" in written or (url.host_type == HostType.IPV4 and host != written):
        raise SourceRefused("ambiguousStructure", "spells its host unusually; write it plainly")
    if port is None:
        return host, None
    if not _PORT.fullmatch(port) or not 0 < int(port) <= 65535:
        raise SourceRefused("invalidPort", "has a port that is not a number from 1 to 65535")
    return host, int(port)


def admit_proxy(proxy: str) -> str:
    """The proxy as `scheme://[credentials@]host[:port]`. Empty text, for no proxy, stays empty."""
    if not proxy:
        return proxy
    try:
        _check_length(proxy)
        parts = _PROXY.fullmatch(proxy)
        if parts is None or re.search(r"[\s\\\x00-\x1f\x7f\ud800-\udfff]", proxy):
            raise ValueError("must have the form http://host:port or https://host:port")
        scheme, credentials, authority = parts.groups("")
        _check_credentials(credentials)
        host, port = _host_and_port(authority)
        # A default port stays: engines disagree about which port a proxy has when none is given.
        endpoint = host if port is None else f"{host}:{port}"
        login = f"{credentials}@" if credentials else ""
        form = f"{scheme.lower() or 'http'}://{login}{endpoint}"
        _check_length(form)
    except ValueError as refusal:
        raise SourceRefused("invalidProxy", f"`proxy` {refusal}") from None
    return form


def _check_credentials(credentials: str) -> None:
    try:
        decoded = unquote(credentials, errors="strict")
    except UnicodeDecodeError:
        raise ValueError("has credentials that are not percent-encoded UTF-8") from None
    if re.search(_STRAY_PERCENT, credentials):
        raise ValueError("has a stray `%` in its credentials; write it as %25")
    if _CONTROL.search(decoded):
        raise ValueError("has a control character in its credentials")


def admit_headers(headers: Sequence[Header]) -> None:
    try:
        check_headers(headers)
    except ValueError as error:
        raise SourceRefused("invalidHeader", str(error)) from None
    for index, header in enumerate(headers):
        if not _TOKEN.fullmatch(header.name):
            raise SourceRefused(
                "invalidHeader",
                f"`headers[{index}]` needs a name without spaces, colons or non-ASCII characters",
            )
        if "\r" in header.value or "\n" in header.value or "\0" in header.value:
            raise SourceRefused(
                "invalidHeader", f"`headers[{index}]` ({header.name}) holds a line break or NUL"
            )


def admit_filename(filename: str) -> None:
    if not filename:
        fault = "is empty"
    elif _size(filename) > limits.PATH_BYTES:
        fault = f"is longer than {limits.PATH_BYTES} bytes"
    elif "/" in filename or "\\" in filename:
        fault = "must be a bare name, without `/` or `\\`"
    elif filename.startswith("."):
        fault = "must not start with a dot"
    elif _CONTROL.search(filename):
        fault = "holds a control character"
    else:
        return
    raise SourceRefused("invalidFilename", f"`filename` {fault}")


def target_within(save_dir: str, file_path: str) -> str:
    """The absolute form of `file_path`, which must name something below the absolute `save_dir`.

    This reads only the text. Links are dealt with where the file is moved.
    """
    if "\0" in file_path:
        raise SourceRefused("invalidPath", "`filePath` holds a NUL character")
    root = _normal(save_dir).rstrip("/") + "/"
    target = _normal(posixpath.join(root, file_path))
    # A guest sees undecodable bytes of the folder's name as U+FFFD, and hands them back so.
    if not target.startswith((root, well_formed(root))) or len(target) == len(root):
        raise SourceRefused("outsideSaveDir", "`filePath` must name a place inside the save folder")
    target = root + target[len(root) :]
    if _size(target) > limits.PATH_BYTES:
        raise SourceRefused("invalidPath", f"`filePath` is longer than {limits.PATH_BYTES} bytes")
    return target


def _normal(path: str) -> str:
    # `normpath` keeps a leading pair of slashes.
    return posixpath.normpath(path).replace("//", "/", 1)


def source_identity(
    type: TaskType, task_id: str, source_url: str | None, info_hash: str | None
) -> str:
    """What `beforeFinalize` sees as `sourceUrl`. Trackers and torrent paths never reach a guest."""
    torrent = type in ("bt", "magnet") or (source_url or "").startswith("magnet:")
    if source_url and not torrent:
        return source_url
    if torrent and info_hash and _INFO_HASH.fullmatch(info_hash):
        return f"urn:btih:{info_hash.lower()}"
    encoded_id = base64.urlsafe_b64encode(task_id.encode()).rstrip(b"=").decode()
    return f"urn:motrix:bt:{encoded_id}" if torrent else f"urn:hookrun:task:{encoded_id}"

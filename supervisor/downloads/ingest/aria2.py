"""aria2 names only the first file of a download, and reports much that is no download."""

import os
import re
from itertools import islice, takewhile
from pathlib import Path

import msgspec
from msgspec import Struct

from hookrun.protocol.codes import IngestCode
from hookrun.protocol.errors import HookError
from hookrun.supervisor.downloads.ingest.places import Places, is_beneath
from hookrun.supervisor.downloads.tasks.sizes import files_in
from hookrun.supervisor.settings.ingest import IngestSettings

# aria2 goes on to download what these describe, and reads them again when it resumes a session.
_DESCRIPTIONS = (".torrent", ".meta4", ".metalink")
_RPC_SECONDS = 5
_PRIVATE = re.compile(r"(?<=//)[^/\s]*@|[?#]\S+")


class _Uri(Struct):
    uri: str


class _File(Struct):
    uris: list[_Uri] = []


class _Status(Struct, frozen=True, rename="camel"):
    error_message: str = ""
    files: tuple[_File, ...] = ()


class _Answer(Struct):
    result: _Status = _Status()
    error: dict[str, object] = {}


def refuse_non_download(files: int, named: str, *, failed: bool) -> None:
    name = os.path.basename(named)
    if files == 0 or not (name or failed):
        raise HookError(IngestCode.NOT_A_DOWNLOAD, "aria2 reported no file.")
    describes = files == 1 and name.lower().endswith(_DESCRIPTIONS)
    if not failed and (describes or name.startswith(("[METADATA]", "[MEMORY]"))):
        raise HookError(IngestCode.NOT_A_DOWNLOAD, f"{name} only describes a download.")


def describe_failure(gid: str, path: str, settings: IngestSettings) -> tuple[str | None, str]:
    """The URL, and a sentence. The hook is told no URL or cause, nor a name if no byte arrived."""
    url, cause = None, "Set ingest.aria2.rpc_url to be told its URL and the cause."
    if settings.rpc_url:
        import httpx

        token = [f"token:{settings.rpc_secret}"] if settings.rpc_secret else []
        params = [*token, gid, ["errorMessage", "files"]]
        call = {"jsonrpc": "2.0", "id": "hookrun", "method": "aria2.tellStatus", "params": params}
        try:
            reply = httpx.post(settings.rpc_url, json=call, timeout=_RPC_SECONDS, trust_env=False)
            answer = msgspec.json.decode(reply.content, type=_Answer)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            cause = f"ingest.aria2.rpc_url did not say why: {error}"
        else:
            url = next((each.uri for file in answer.result.files for each in file.uris), None)
            refusal = f"ingest.aria2.rpc_url did not say why: {answer.error.get('message')}"
            cause = refusal if answer.error else answer.result.error_message
    # Plugins read this, and a URL's login or query may be a credential.
    subject = _PRIVATE.sub("", url) if url else os.path.basename(path) or f"the download {gid}"
    return url, f"aria2 could not finish {subject}. {_PRIVATE.sub('', cause)}".strip()


def is_in_use(root: str) -> bool:
    """aria2 keeps a control file beside a download until it has stopped seeding it."""
    return os.path.lexists(f"{root}.aria2")


def find_root(first: str, files: int, save_dir: str | None, places: Places) -> str:
    """The file or folder that is the whole download. Never the save folder, or one above it."""
    bounded = save_dir is not None and is_beneath(first, save_dir)

    def may_be_root(folder: Path) -> bool:
        inside = is_beneath(str(folder), save_dir) if save_dir and bounded else bool(folder.name)
        return inside and places.allows(str(folder))

    folders = [str(folder) for folder in takewhile(may_be_root, Path(first).parents)]
    if controlled := next(filter(is_in_use, [first, *folders]), None):
        return controlled
    if files == 1:
        return first
    if not os.path.lexists(first):
        return folders[-1] if bounded and folders else first
    for at, folder in enumerate(folders):
        held = sum(1 for _ in islice(files_in(folder), files + 1))
        if held >= files and bounded:
            # A torrent whose files all lie in one subfolder.
            wrappers = takewhile(lambda above: len(os.listdir(above)) == 1, folders[at + 1 :])
            return [folder, *wrappers][-1]
        if held == files:
            return folder
        if held > files:
            break
    if bounded and folders:
        return folders[-1]
    advice = f"No folder above {first} holds its {files} files alone. Set ingest.aria2.save_dir"
    raise HookError(IngestCode.NEEDS_SAVE_DIR, f"{advice} to the folder that aria2 saves to.")

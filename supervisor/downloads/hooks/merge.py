"""How one plugin's effects change the working context. Pure: a refusal changes nothing."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from hookrun.protocol import sources
from hookrun.protocol.bounds import check_metadata_size
from hookrun.protocol.dto import CreatePatch, FinalizePatch, Header, MetadataOp, SetMetadata
from hookrun.protocol.tasks import Metadata, Request
from hookrun.protocol.text import exact_bytes


def merged_metadata(metadata: Metadata, plugin_id: str, ops: Sequence[MetadataOp]) -> Metadata:
    if not ops:
        return metadata
    own = dict(metadata.get(plugin_id, ()))
    for op in ops:
        if isinstance(op, SetMetadata):
            own[op.key] = op.value
        else:
            own.pop(op.key, None)
    check_metadata_size(own)
    merged = {**metadata, plugin_id: own}
    if not own:
        del merged[plugin_id]
    return merged


def request_changes(
    original: Request, working: Request, patches: Sequence[CreatePatch]
) -> dict[str, Any]:
    """The fields of `working` that the patches replace, each admitted as a user's would be."""
    changes: dict[str, Any] = {}
    headers: list[Header] = []
    for patch in patches:
        if patch.uris is not UNSET:
            changes["uris"] = patch.uris
        if patch.filename:
            sources.admit_filename(patch.filename)
            changes["filename"] = patch.filename
        if patch.connections:
            changes["connections"] = patch.connections
        if patch.proxy:
            proxy = sources.admit_proxy(patch.proxy)
            changes["proxy"] = original.proxy or proxy
        if patch.headers:
            sources.admit_headers(patch.headers)
            headers += patch.headers
    if "uris" in changes:
        changes["uris"] = sources.admit_uris(changes["uris"], from_hook=True)
    if headers:
        changes["headers"] = _with_headers(original.headers, working.headers, headers)
    return changes


def _with_headers(
    users: list[tuple[str, str]], working: list[tuple[str, str]], added: list[Header]
) -> list[tuple[str, str]]:
    """The user's headers stand. A plugin's replaces an earlier plugin's in place."""
    fixed = {name.lower() for name, _ in users}
    others = {name.lower(): (name, value) for name, value in working[len(users) :]}
    for header in added:
        if header.name.lower() not in fixed:
            others[header.name.lower()] = header.name, header.value
    merged = [*users, *others.values()]
    sources.admit_headers([Header(*pair) for pair in merged])
    return merged


def patched_target(save_dir: str, target: str, patches: Sequence[FinalizePatch]) -> str:
    name = os.path.basename(target)
    shown = (target, save_dir, name, os.path.splitext(name)[0])
    for patch in patches:
        target = sources.target_within(save_dir, exact_bytes(patch.file_path, shown))
    return target

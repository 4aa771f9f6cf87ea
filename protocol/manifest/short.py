"""Every field of `hookrun.json`, and the `Manifest` made from them."""

import posixpath
from typing import Any, Final

from hookrun.protocol.hosts import HostPattern, as_pattern
from hookrun.protocol.manifest.model import (
    ALWAYS_GRANTED,
    SHORT_MANIFEST_FILE,
    Engines,
    Manifest,
)
from hookrun.protocol.manifest.schemas import bounded_schema
from hookrun.protocol.manifest.shapes import STRING, list_of, matching, object_of, satisfying, text
from hookrun.protocol.manifest.structure import ID, VERSION

# Stored with spaces between them.
PERMISSION_NAME: Final = r"[A-Za-z][\w.:-]{0,63}"
# As much as a Motrix plugin has by default, with the room that it is given for messages.
HEAP_MB: Final = 64


def _is_host(value: Any) -> bool:
    plain = isinstance(value, str) and len(value) <= 256 and value.isascii()
    return plain and HostPattern.parse(as_pattern(value)) is not None


HOST: Final = satisfying(
    _is_host,
    "a host such as example.com or *.example.com, or a pattern such as https://example.com/api/*, "
    "in at most 256 ASCII characters",
)

SHORT_MANIFEST: Final = object_of(
    required={"id": ID, "main": text(256)},
    optional={
        "$schema": STRING,
        "name": text(128, least=1),
        "description": text(512),
        "version": VERSION,
        "permissions": list_of(matching(PERMISSION_NAME, "a name such as storage"), 32),
        "hosts": list_of(HOST, 64),
        "config": bounded_schema,
    },
)


def build_short_manifest(document: dict[str, Any]) -> Manifest:
    """`document` must have the shape `SHORT_MANIFEST`."""
    hosts = document.get("hosts", [])
    permissions = dict.fromkeys([*document.get("permissions", ()), *(["http"] if hosts else [])])
    return Manifest(
        file=SHORT_MANIFEST_FILE,
        id=document["id"],
        name=document.get("name", document["id"]),
        version=document.get("version", "0.0.0"),
        description=document.get("description", ""),
        categories=(),
        engines=Engines(motrix="*"),
        main=posixpath.normpath(document["main"]),
        activation_events=(),
        requested_heap_mb=HEAP_MB,
        permissions=tuple(name for name in permissions if name not in ALWAYS_GRANTED),
        host_permissions=tuple(map(as_pattern, hosts)),
        config_schema=document.get("config"),
    )

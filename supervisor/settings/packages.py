"""The `packages` table: what may be installed, and from where."""

from typing import Annotated

from msgspec import Meta

from hookrun.supervisor.settings.table import AbsolutePath, Seconds, Table

_HOST = r"([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?"

Version = Annotated[
    str,
    Meta(
        pattern=r"\A[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z_.+]+)?\Z",
        description="a version such as 2.4.0",
    ),
]
Registry = Annotated[
    str, Meta(pattern=rf"\A{_HOST}\Z", description="a host or host:port, in lower case")
]
BlobHost = Annotated[
    str,
    Meta(
        pattern=rf"\A(\*\.)?{_HOST}\Z", description="a host, host:port or *.suffix, in lower case"
    ),
]
PageBound = Annotated[int, Meta(ge=1, le=64)]


class PackageSettings(Table, frozen=True, kw_only=True):
    # What a manifest's `engines.motrix` is checked against.
    motrix_version: Version = "2.4.0"
    # Ed25519 public keys, as PEM or as the one line inside it.
    trusted_keys: tuple[str, ...] = ()
    require_signature: bool = False
    # In place of the lock and the key that ship with hookrun.
    builtin_lock: AbsolutePath | None = None
    builtin_keys: tuple[str, ...] | None = None
    # The OCI registries that may be asked, as `host` or `host:port`.
    registries: tuple[Registry, ...] = ()
    # By registry: the host that may be given its credentials, and those it may redirect to.
    token_services: dict[Registry, Registry] = {}
    blob_hosts: dict[Registry, tuple[BlobHost, ...]] = {}
    credentials_file: AbsolutePath | None = None
    fetch_timeout: Seconds = 60
    recovery_page_size: PageBound = 16
    recovery_pages: PageBound = 16

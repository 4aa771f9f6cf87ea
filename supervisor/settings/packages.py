"""The `packages` table: what may be installed, and from where."""

from typing import Annotated

from msgspec import Meta

from hookrun.supervisor.settings.table import HOST, AbsolutePath, Seconds, Table

Version = Annotated[
    str,
    Meta(
        pattern=r"\A[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z_.+]+)?\Z",
        description="a version such as 2.4.0",
    ),
]
Registry = Annotated[
    str, Meta(pattern=rf"\A{HOST}\Z", description="a host or host:port, in lower case")
]
BlobHost = Annotated[
    str,
    Meta(pattern=rf"\A(\*\.)?{HOST}\Z", description="a host, host:port or *.suffix, in lower case"),
]
PageBound = Annotated[int, Meta(ge=1, le=64)]


class PackageSettings(Table, frozen=True, kw_only=True):
    # What a manifest's `engines.motrix` is checked against.
    motrix_version: Version = "2.4.0"
    # Ed25519 public keys, as PEM or as the one line inside it.
    trusted_keys: tuple[str, ...] = ()
    # Refuse a package that has no signature.
    require_signature: bool = False
    # A lock file of your own builtins, in place of Motrix's.
    builtin_lock: AbsolutePath | None = None
    # The keys that sign them.
    builtin_keys: tuple[str, ...] | None = None
    # The OCI registries that may be asked, as `host` or `host:port`.
    registries: tuple[Registry, ...] = ()
    # For each registry, the host that may be given its credentials and issue its tokens.
    token_services: dict[Registry, Registry] = {}
    # For each registry, the hosts that it may redirect to: `host`, `host:port` or `*.suffix`.
    blob_hosts: dict[Registry, tuple[BlobHost, ...]] = {}
    # The file that holds the registries' credentials.
    credentials_file: AbsolutePath | None = None
    # The seconds for all of one package's requests.
    fetch_timeout: Seconds = 60
    # The unfinished installs that are read at a time.
    recovery_page_size: PageBound = 16
    # How many such pages one start recovers.
    recovery_pages: PageBound = 16

"""The `packages` table: what may be installed, and from where."""

from typing import Annotated

from msgspec import Meta

from hookrun.supervisor.settings.table import Seconds, Table

Version = Annotated[str, Meta(pattern=r"\A[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z_.+]+)?\Z")]
Registry = Annotated[str, Meta(pattern=r"\A([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?\Z")]
AbsolutePath = Annotated[str, Meta(pattern=r"\A/")]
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
    credentials_file: AbsolutePath | None = None
    fetch_timeout: Seconds = 60
    recovery_page_size: PageBound = 16
    recovery_pages: PageBound = 16

"""The `cluster` table, which only a node reads, and `kubernetes`, for the recovery job."""

from typing import Annotated

from msgspec import Meta

from hookrun.supervisor.settings.table import HOST, AbsolutePath, Seconds, Table

Server = Annotated[
    str,
    Meta(
        pattern=rf"\Ahttps://{HOST}\Z",
        description="https://HOST or https://HOST:PORT, in lower case",
    ),
]
Name = Annotated[
    str,
    Meta(
        pattern=r"\A[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?\Z", description="the name of a ConfigMap"
    ),
]


class ClusterSettings(Table, frozen=True, kw_only=True):
    # The seconds between a node's heartbeats, each of which looks for changes and for work.
    poll: Annotated[float, Meta(ge=0.01, le=60)] = 1
    # The seconds without a heartbeat, after which a node admits nothing and others take over its
    # work. It must be at least three times `poll`.
    expiry: Annotated[float, Meta(ge=0.5, le=3600)] = 15
    # The seconds that the database may stay silent.
    timeout: Annotated[float, Meta(ge=0.5, le=25)] = 10
    # A folder that every node has mounted, for `fs.storage`.
    shared_volume: AbsolutePath | None = None

    def __post_init__(self) -> None:
        if self.expiry < 3 * self.poll:
            raise ValueError("`expiry` must be at least three times `poll`")


class KubernetesSettings(Table, frozen=True, kw_only=True):
    # The API server. Nothing is taken from a kubeconfig or from the environment.
    server: Server
    # The folder that holds a service account's `token`, `ca.crt` and `namespace`.
    account: AbsolutePath
    # The ConfigMap, which must exist.
    config_map: Name
    # Whether named tenants' plugins are published too. About 4,000 plugins fit.
    named_tenants: bool = True
    # The seconds that the server may stay silent. A write is tried eight times.
    timeout: Seconds = 10

"""The `timeouts`, `workers` and `plugins."<id>"` tables."""

from typing import Annotated

from msgspec import Meta

from hookrun.protocol.runs import OnFailure
from hookrun.supervisor.settings.table import Seconds, Table


class Timeouts(Table, frozen=True, kw_only=True):
    before_create: Seconds = 10
    before_finalize: Seconds = 10
    post_hook: Seconds = 30
    command: Seconds = 10
    activation: Seconds = 5
    deactivation: Seconds = 2
    abort_grace: Seconds = 1
    queue: Seconds = 60
    long_operation: Seconds = 3600
    shutdown: Seconds = 10


class WorkerSettings(Table, frozen=True, kw_only=True):
    max_active: Annotated[int, Meta(ge=1, le=4096)] = 32
    idle: Seconds = 300
    queue_length: Annotated[int, Meta(ge=1, le=100_000)] = 1024
    require_confinement: bool = False
    breaker_threshold: Annotated[int, Meta(ge=1, le=100)] = 3
    breaker_pause: Seconds = 60


class PluginSettings(Table, frozen=True, kw_only=True):
    # A key left out here takes the value of the home's own `timeouts`.
    timeouts: Timeouts = Timeouts()
    # A URL must match one of these as well as one of the manifest's.
    hosts: list[str] | None = None
    # What an open breaker does to a call.
    on_failure: OnFailure | None = None

"""The `timeouts`, `workers`, `logs` and `plugins."<id>"` tables."""

from typing import Annotated

from msgspec import Meta

from hookrun.protocol.limits import KIB, MIB
from hookrun.protocol.messages import LogLevel
from hookrun.protocol.runs import OnFailure
from hookrun.supervisor.settings.table import Seconds, Table


class Timeouts(Table, frozen=True, kw_only=True):
    # One plugin's `beforeCreate`, from when its worker starts on it.
    before_create: Seconds = 10
    # One plugin's `beforeFinalize`, likewise.
    before_finalize: Seconds = 10
    # One attempt at `afterComplete`, `onError` or an application's event.
    post_hook: Seconds = 30
    # A command, a round of timers, or a listener.
    command: Seconds = 10
    # The top level of a plugin's code, and again its `onActivate`.
    activation: Seconds = 5
    # All of a plugin's `onDeactivate` handlers.
    deactivation: Seconds = 2
    # The time from an abort to the kill.
    abort_grace: Seconds = 1
    # A call's wait for its plugin. An application's hook has its own `timeout` instead.
    queue: Seconds = 60
    # The wait for a hash, an archive or an ffmpeg job that is advancing. The other deadlines do not
    # count it.
    long_operation: Seconds = 3600
    # The work that is running when the host closes. A plugin cannot have its own.
    shutdown: Seconds = 10


class WorkerSettings(Table, frozen=True, kw_only=True):
    # The workers that may exist at once.
    max_active: Annotated[int, Meta(ge=1, le=4096)] = 32
    # The seconds after which an unused worker is stopped.
    idle: Seconds = 300
    # The calls that may wait for one plugin.
    queue_length: Annotated[int, Meta(ge=1, le=100_000)] = 1024
    # Run no plugin on a kernel that lacks Landlock or seccomp.
    require_confinement: bool = False
    # The failures in a row after which a plugin's hook is no longer called.
    breaker_threshold: Annotated[int, Meta(ge=1, le=100)] = 3
    # The seconds before it is tried again.
    breaker_pause: Seconds = 60


class PluginSettings(Table, frozen=True, kw_only=True):
    # A table like `timeouts`, whose values it takes for the keys that it leaves out.
    timeouts: Timeouts = Timeouts()
    # Host patterns. A URL must match one of these as well as one of the manifest's.
    hosts: list[str] | None = None
    # What [an open breaker](supervision.md#the-breaker) does to a call.
    on_failure: OnFailure | None = None


class LogSettings(Table, frozen=True, kw_only=True):
    # Entries below this level are not kept.
    level: LogLevel = "trace"
    # The disk space for one plugin's log. When it is full, the older half goes.
    max_bytes: Annotated[int, Meta(ge=MIB, le=1024 * MIB)] = 4 * MIB
    # What one plugin may log, with bursts of 16 seconds' worth. Each entry counts 256 bytes beside
    # its text.
    bytes_per_second: Annotated[int, Meta(ge=KIB, le=16 * MIB)] = 64 * KIB

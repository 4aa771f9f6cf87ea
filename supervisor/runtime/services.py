"""What every worker of one runtime is served by."""

from collections.abc import Callable
from dataclasses import dataclass, field

from hookrun.protocol.messages import AppInfo
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.downloads.media.program import FfmpegFinder
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.runtime.capability import CapabilityTable
from hookrun.supervisor.runtime.invocation import invocation_ids
from hookrun.supervisor.runtime.locale import Language
from hookrun.supervisor.settings.runtime import WorkerSettings
from hookrun.supervisor.workers.factory import WorkerFactory


@dataclass(frozen=True, kw_only=True)
class Services:
    workers: WorkerFactory
    capabilities: CapabilityTable
    ffmpeg: FfmpegFinder
    # None for a worker that is not an installed plugin's, and so has no log.
    logs: PluginLogs | None
    clock: Clock
    settings: WorkerSettings
    app: AppInfo
    language: Language
    next_id: Callable[[], str] = field(default_factory=invocation_ids)

"""The one factory: every part of a running supervisor, and what each is handed."""

import asyncio
import platform

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.store.store import Store
from hookrun.protocol.messages import AppInfo
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.capabilities.commands import Commands
from hookrun.supervisor.capabilities.config import config_capabilities
from hookrun.supervisor.capabilities.crypto import crypto_capabilities
from hookrun.supervisor.capabilities.execute import Execute
from hookrun.supervisor.capabilities.fs_storage import StorageFiles
from hookrun.supervisor.capabilities.http import http_capabilities
from hookrun.supervisor.capabilities.notify import notify_capabilities
from hookrun.supervisor.capabilities.patterns import Patterns
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.capabilities.storage import Storage
from hookrun.supervisor.capabilities.threads import Threads
from hookrun.supervisor.clock import SystemClock, unix_ms
from hookrun.supervisor.downloads.files.fs_task import TaskFiles
from hookrun.supervisor.downloads.ingest.service import Ingest
from hookrun.supervisor.downloads.media.ffmpeg import Ffmpeg
from hookrun.supervisor.downloads.media.program import FfmpegFinder
from hookrun.supervisor.downloads.tasks.service import Tasks
from hookrun.supervisor.events.service import DeliveryService
from hookrun.supervisor.files.service import Files
from hookrun.supervisor.home import Home
from hookrun.supervisor.hooks.breaker import Breakers
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.hooks.courier import Courier
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.net.fetcher import Fetcher
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.plugins.service import Packages
from hookrun.supervisor.registry import Registry
from hookrun.supervisor.runtime.capability import CapabilityTable
from hookrun.supervisor.runtime.locale import Language
from hookrun.supervisor.runtime.recorder import Recorder
from hookrun.supervisor.runtime.runtime import Runtime
from hookrun.supervisor.runtime.services import Services
from hookrun.supervisor.settings.tree import Overrides, Settings
from hookrun.supervisor.tools.locks import Turns
from hookrun.supervisor.workers.factory import WorkerFactory


class Host:
    """Building it starts nothing: see `coordinator` for the order of start-up and shutdown."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        overrides: Overrides | None,
        store: Store,
        effects: Effects,
        adapters: Adapters,
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.home = home
        self.settings = settings
        self.overrides = overrides
        self.reloads = Turns()
        self.store = store
        self.effects = effects
        self.clock = clock = adapters.get("clock") or SystemClock()
        self.registry = registry = Registry(settings.plugins)
        self.logs = logs = PluginLogs(home.logs, settings.logs, clock)
        self.secrets = Secrets(home.secret_key, effects)
        self.network = NetworkPolicy(settings.network, adapters.get("resolver"))
        self.fetcher = Fetcher(self.network, clock, adapters.get("http_transport"))
        self.workers = WorkerFactory(settings.workers.require_confinement)
        self.files = Files(home, effects, settings.files)
        self.ffmpeg = FfmpegFinder(
            settings.ffmpeg, require_confinement=settings.workers.require_confinement
        )

        services = Services(
            workers=self.workers,
            capabilities=CapabilityTable(),
            ffmpeg=self.ffmpeg,
            logs=logs,
            clock=clock,
            settings=settings.workers,
            app=_app_info(settings),
            language=Language(settings.locale),
        )
        self.recorder = Recorder(store.writer, clock, services.next_id)
        self.runtime = runtime = Runtime(
            services, registry, self.recorder, settings.timeouts, settings.plugins
        )
        self.schemas = Schemas(Patterns(services))
        self.commands = Commands(runtime, registry, self.schemas)

        self.deliveries = DeliveryService(
            store,
            registry,
            Courier(runtime, self.commands, store, logs),
            runtime.settled,
            settings.delivery,
            clock,
            adapters.get("jitter"),
        )
        self.packages = Packages(
            PluginRepository(
                home,
                store,
                registry,
                runtime,
                clock,
                host_version=settings.packages.motrix_version,
                language=settings.locale,
                delivery=settings.delivery,
            ),
            effects=effects,
            logs=logs,
            schemas=self.schemas,
            secrets=self.secrets,
            settings=settings.packages,
            network=settings.network,
        )
        source_policy = adapters.get("source_policy")
        breakers = Breakers(self.runtime, settings.workers, clock)
        self.registry.before_change.append(breakers.forget)
        self.finalizer = Finalizer(store, effects, settings.finalize, lambda: unix_ms(clock))
        self.tasks = Tasks(
            store=store,
            chains=Chains(runtime, registry, breakers, logs, self.network, clock, source_policy),
            finalizer=self.finalizer,
            files=self.files,
            terminal=self.deliveries.terminal,
            logs=logs,
            clock=clock,
            policy=settings.finalize,
            source_policy=source_policy,
        )
        self.ingest = Ingest(home.inbox, settings.ingest, store, effects, self.tasks, clock)
        self._offer(services.capabilities, adapters)

    def _offer(self, table: CapabilityTable, adapters: Adapters) -> None:
        application = adapters.get("commands") or {}
        self.execute = Execute(self.commands, self.registry, application, self.clock)
        table.add(self.execute.rows())
        table.add(StorageFiles(self.files).rows())
        table.add(TaskFiles(self.files, self.clock, self.tasks.renaming.run).rows())
        table.add(Ffmpeg(self.ffmpeg, self.files, self.clock).rows())
        table.add(config_capabilities(self.registry, self.secrets))
        table.add(http_capabilities(self.fetcher, self.store, self.clock))
        table.add(Storage(self.store).rows())
        self.plugin_threads = threads = Threads(per_plugin=1)
        table.add(crypto_capabilities(threads))
        table.add(notify_capabilities(adapters.get("notifier"), self.logs, threads))


def _app_info(settings: Settings) -> AppInfo:
    return AppInfo(
        version=settings.packages.motrix_version,
        platform="linux",
        runtime="server",
        arch="arm64" if platform.machine() == "aarch64" else "x64",
    )

"""The one place where the parts are put together.

Building starts nothing. Each part that holds something goes on the exit stack as it is built, so
it is closed before those that it uses.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.finalizer import Finalizer
from hookrun.journal.store.store import Store
from hookrun.protocol.codes import HostCode
from hookrun.protocol.dto import Hook, PostHook
from hookrun.protocol.errors import HookError
from hookrun.supervisor.api.adapters import Adapters
from hookrun.supervisor.api.reloading import LiveSettings
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.capabilities.commands import Commands
from hookrun.supervisor.capabilities.config import config_capabilities, effective_config
from hookrun.supervisor.capabilities.crypto import crypto_capabilities
from hookrun.supervisor.capabilities.execute import Execute
from hookrun.supervisor.capabilities.fs_storage import StorageFiles
from hookrun.supervisor.capabilities.functions import Functions
from hookrun.supervisor.capabilities.http import http_capabilities
from hookrun.supervisor.capabilities.notify import notify_capabilities
from hookrun.supervisor.capabilities.notify_urls import NotifyUrls
from hookrun.supervisor.capabilities.patterns import Patterns
from hookrun.supervisor.capabilities.schemas import Schemas
from hookrun.supervisor.capabilities.secrets import Secrets
from hookrun.supervisor.capabilities.storage import Storage
from hookrun.supervisor.clock import Clock, SystemClock, unix_ms
from hookrun.supervisor.cluster.clock import DatabaseClock
from hookrun.supervisor.downloads.files.fs_task import TaskFiles
from hookrun.supervisor.downloads.files.plan_calls import plan_rows
from hookrun.supervisor.downloads.files.staging import StagedOutputs
from hookrun.supervisor.downloads.hooks.post_hooks import PostHookSpec
from hookrun.supervisor.downloads.ingest.service import Ingest
from hookrun.supervisor.downloads.media.ffmpeg import Ffmpeg
from hookrun.supervisor.downloads.media.program import FfmpegFinder
from hookrun.supervisor.downloads.releases.archives import Archives
from hookrun.supervisor.downloads.releases.extra import EXTRAS
from hookrun.supervisor.downloads.releases.names import name_capabilities
from hookrun.supervisor.downloads.tasks.resolving import Resolving
from hookrun.supervisor.downloads.tasks.service import TaskService
from hookrun.supervisor.downloads.tasks.states import TaskStates
from hookrun.supervisor.events.application import EmittedSpec
from hookrun.supervisor.events.commands import CommandSpec
from hookrun.supervisor.events.service import Events
from hookrun.supervisor.files.service import Files
from hookrun.supervisor.home import Home
from hookrun.supervisor.hooks.chains import Chains
from hookrun.supervisor.logs.plugin_logs import PluginLogs
from hookrun.supervisor.net.fetcher import Fetcher
from hookrun.supervisor.net.policy import NetworkPolicy
from hookrun.supervisor.plugins.registries import Registries
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.plugins.service import Packages
from hookrun.supervisor.plugins.tenants import TenantService
from hookrun.supervisor.runtime.activation import app_info
from hookrun.supervisor.runtime.capability import CapabilityTable
from hookrun.supervisor.runtime.deadline import LostTime
from hookrun.supervisor.runtime.recorder import Recorder
from hookrun.supervisor.runtime.registry import Wiring
from hookrun.supervisor.runtime.runtime import Runtime
from hookrun.supervisor.runtime.vm import Services
from hookrun.supervisor.settings.tree import Settings
from hookrun.supervisor.tools.threads import clean_up
from hookrun.supervisor.workers.factory import WorkerFactory

# The seconds that a shutdown still has for accepted work.
Budget = Callable[[], float]


@dataclass(frozen=True, kw_only=True)
class Core:
    """What an application, such as downloads, is built on."""

    app: App
    home: Home
    settings: LiveSettings
    store: Store
    effects: Effects
    clock: Clock
    services: Services
    logs: PluginLogs
    recorder: Recorder
    repository: PluginRepository
    registries: Registries
    runtime: Runtime
    network: NetworkPolicy
    files: Files
    commands: Commands
    chains: Chains
    events: Events
    functions: Functions
    packages: Packages
    tenants: TenantService


@dataclass(frozen=True)
class Downloads:
    tasks: TaskService
    ingest: Ingest


def build_core(
    closing: AsyncExitStack,
    budget: Budget,
    home: Home,
    live: LiveSettings,
    store: Store,
    effects: Effects,
    adapters: Adapters,
) -> Core:
    settings = live.current
    clock: Clock = adapters.get("clock") or (DatabaseClock() if store.shared else SystemClock())
    if store.shared and settings.cluster.shared_volume:
        home.plugin_data = Path(settings.cluster.shared_volume)
    if not isinstance(app := adapters.get("app") or App(""), App):
        raise HookError(HostCode.INVALID_ARGUMENT, "`app` must be an App")
    logs = PluginLogs(home.logs, settings.logs, clock)
    closing.push_async_callback(clean_up, logs.close)
    network = NetworkPolicy(settings.network, adapters.get("resolver"))
    services = _services(settings, clock)
    fetcher = Fetcher(network, services.lost_time, adapters.get("http_transport"))
    closing.push_async_callback(fetcher.close)

    closing.push_async_callback(services.workers.close)
    recorder = Recorder(store.writer, clock, services.next_id)
    closing.push_async_callback(recorder.flush)
    patterns = Patterns(services)
    closing.push_async_callback(patterns.close)
    runtime, wiring = (
        Runtime(services, recorder),
        Wiring(settings_of=live.of_plugin, open_log=logs.open),
    )
    repository = PluginRepository(home, store, wiring, runtime, clock, settings)
    registries = repository.registries
    closing.push_async_callback(registries.close)
    live.listeners.append(lambda _: registries.reconfigure())
    timeouts = settings.timeouts
    closing.push_async_callback(runtime.close, timeouts.abort_grace + timeouts.deactivation)
    # A node leaves its cluster only when its last change and its last delivery are stored.
    closing.push_async_callback(registries.leave_peers)

    schemas, secrets = Schemas(patterns), Secrets(home.secret_key, effects)
    services.on_cpu, services.config_of = recorder.note_cpu, partial(effective_config, secrets)
    functions = Functions(app.functions, clock)
    commands, files = Commands(runtime, schemas), Files(home, effects, settings, store.node)
    urls = NotifyUrls(settings.notify, settings.network, services.lost_time)
    for rows in (
        functions.rows(),
        Execute(commands, adapters.get("commands") or {}, clock).rows(),
        StorageFiles(files).rows(),
        Storage(store).rows(),
        config_capabilities(secrets),
        crypto_capabilities(),
        http_capabilities(fetcher, store, clock),
        notify_capabilities(adapters.get("notifier"), urls if settings.notify.urls else None),
    ):
        services.capabilities.add(rows)

    jitter, emitted = adapters.get("jitter"), EmittedSpec(runtime, app.events)
    events = Events(
        store, registries, CommandSpec(commands), emitted, settings.delivery, clock, jitter
    )
    closing.push_async_callback(lambda: events.close(budget()))
    packages = Packages(
        repository,
        effects=effects,
        logs=logs,
        schemas=schemas,
        secrets=secrets,
        settings=settings.packages,
        network=settings.network,
    )
    closing.push_async_callback(packages.close)
    closing.push_async_callback(live.close)
    return Core(
        app=app,
        home=home,
        settings=live,
        store=store,
        effects=effects,
        clock=clock,
        services=services,
        logs=logs,
        recorder=recorder,
        repository=repository,
        registries=registries,
        runtime=runtime,
        network=network,
        files=files,
        commands=commands,
        chains=Chains(runtime, settings.workers, clock),
        events=events,
        functions=functions,
        packages=packages,
        tenants=TenantService(repository, packages, recorder),
    )


def build_downloads(
    closing: AsyncExitStack, budget: Budget, core: Core, adapters: Adapters
) -> Downloads:
    settings, store, clock, files = core.settings.current, core.store, core.clock, core.files
    core.services.hooks += get_args(Hook)
    for name in get_args(PostHook):
        core.events.declare(PostHookSpec(name, core.runtime, store))

    source_policy = adapters.get("source_policy")
    tasks = TaskService(
        states=TaskStates(store, core.events, core.registries.default, clock),
        resolving=Resolving(
            core.chains, core.registries.default, core.network, clock, source_policy
        ),
        chains=core.chains,
        finalizer=Finalizer(store, core.effects, settings.finalize, lambda: unix_ms(clock)),
        new_staging=lambda: StagedOutputs(files.staged_drafts, settings.files.staging_bytes),
        libraries=lambda: core.settings.current.libraries,
        quiesce_timeout=settings.finalize.quiesce_timeout,
    )
    closing.push_async_callback(lambda: tasks.close(budget()))
    ingest = Ingest(core.home.inbox, settings, store, core.effects, tasks, clock)
    core.settings.listeners.append(ingest.reconfigure)

    confined = settings.workers.require_confinement
    ffmpeg = FfmpegFinder(settings.ffmpeg, require_confinement=confined)
    table = core.services.capabilities
    table.programs["ffmpeg"] = ffmpeg.offered_to
    table.add(Ffmpeg(ffmpeg, files, core.services.lost_time).rows())
    table.add(TaskFiles(core.services.lost_time, tasks.renaming.run).rows())
    table.add(plan_rows())
    table.add(name_capabilities(core.services.lost_time))
    table.add(Archives(settings.files, require_confinement=confined).rows())
    table.programs |= EXTRAS
    return Downloads(tasks, ingest)


def _services(settings: Settings, clock: Clock) -> Services:
    return Services(
        workers=WorkerFactory(settings.workers.require_confinement, keeps_spares=True),
        capabilities=CapabilityTable(),
        hooks=[],
        clock=clock,
        lost_time=LostTime(clock),
        settings=settings.workers,
        app=app_info(settings.packages.motrix_version),
        language=settings.locale,
    )

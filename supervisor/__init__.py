"""hookrun's public API. Every module below this package is private, except `testing`.

Names load on first use, so that a blocking client never pays for asyncio or the runtime.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hookrun.protocol.errors import HookError as HookError
    from hookrun.protocol.errors import Rejected as Rejected
    from hookrun.protocol.text import printable as printable
    from hookrun.supervisor.api.backups import restore as restore
    from hookrun.supervisor.api.blocking import BlockingSupervisor as BlockingSupervisor
    from hookrun.supervisor.api.blocking_client import BlockingClient as BlockingClient
    from hookrun.supervisor.api.blocking_client import connect_blocking as connect_blocking
    from hookrun.supervisor.api.client import Client as Client
    from hookrun.supervisor.api.client import connect as connect
    from hookrun.supervisor.api.connect_or_own import ClientOrOwner as ClientOrOwner
    from hookrun.supervisor.api.connect_or_own import connect_or_own as connect_or_own
    from hookrun.supervisor.api.copying import copy_home as copy_home
    from hookrun.supervisor.api.migrating import migrate as migrate
    from hookrun.supervisor.api.operations.tenants import AsyncTenant as AsyncTenant
    from hookrun.supervisor.api.operations.tenants import BlockingTenant as BlockingTenant
    from hookrun.supervisor.api.operations.tenants import Tenant as Tenant
    from hookrun.supervisor.api.reader import read_home as read_home
    from hookrun.supervisor.api.recovering import recover_packages as recover_packages
    from hookrun.supervisor.api.results import *  # noqa: F403
    from hookrun.supervisor.api.supervisor import Supervisor as Supervisor
    from hookrun.supervisor.app.declarations import App as App
    from hookrun.supervisor.app.declarations import Event as Event
    from hookrun.supervisor.app.declarations import Hook as Hook
    from hookrun.supervisor.app.functions import Call as Call
    from hookrun.supervisor.app.functions import GuestError as GuestError
    from hookrun.supervisor.app.runs import Result as Result
    from hookrun.supervisor.app.script import Script as Script
    from hookrun.supervisor.downloads.downloader import download as download
    from hookrun.supervisor.downloads.ingest.dropping import drop_report as drop_report
    from hookrun.supervisor.logs.credentials import mask_text as mask_text
    from hookrun.supervisor.sandbox.forms import BlockingSandbox as BlockingSandbox
    from hookrun.supervisor.sandbox.forms import Sandbox as Sandbox
    from hookrun.supervisor.sandbox.forms import evaluate as evaluate
    from hookrun.supervisor.sandbox.options import SandboxOptions as SandboxOptions
    from hookrun.supervisor.sandbox.output import LogLine as LogLine
else:
    _MODULES = {
        "Supervisor": "supervisor.api.supervisor",
        "BlockingSupervisor": "supervisor.api.blocking",
        "Client": "supervisor.api.client",
        "connect": "supervisor.api.client",
        "BlockingClient": "supervisor.api.blocking_client",
        "connect_blocking": "supervisor.api.blocking_client",
        "ClientOrOwner": "supervisor.api.connect_or_own",
        "connect_or_own": "supervisor.api.connect_or_own",
        "read_home": "supervisor.api.reader",
        "recover_packages": "supervisor.api.recovering",
        "restore": "supervisor.api.backups",
        "migrate": "supervisor.api.migrating",
        "copy_home": "supervisor.api.copying",
        "download": "supervisor.downloads.downloader",
        "drop_report": "supervisor.downloads.ingest.dropping",
        "mask_text": "supervisor.logs.credentials",
        "printable": "protocol.text",
        "HookError": "protocol.errors",
        "App": "supervisor.app.declarations",
        "Hook": "supervisor.app.declarations",
        "Event": "supervisor.app.declarations",
        "Call": "supervisor.app.functions",
        "GuestError": "supervisor.app.functions",
        "Result": "supervisor.app.runs",
        "Script": "supervisor.app.script",
        "Tenant": "supervisor.api.operations.tenants",
        "AsyncTenant": "supervisor.api.operations.tenants",
        "BlockingTenant": "supervisor.api.operations.tenants",
        "Rejected": "protocol.errors",
        "evaluate": "supervisor.sandbox.forms",
        "Sandbox": "supervisor.sandbox.forms",
        "BlockingSandbox": "supervisor.sandbox.forms",
        "SandboxOptions": "supervisor.sandbox.options",
        "LogLine": "supervisor.sandbox.output",
    }

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return getattr(import_module(f"hookrun.{_MODULES[name]}"), name)
        # `from hookrun.supervisor import clock` asks here first, and must not load anything.
        if name[0].isupper() or name == "__all__":
            results = import_module(f"{__name__}.api.results")
            if name == "__all__":
                return [*_MODULES, *results.__all__]
            if name in results.__all__:
                return getattr(results, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Applies the settings that can change while the host runs."""

import logging
from typing import Final

from msgspec.structs import asdict, replace

from hookrun.protocol.status import Reloaded
from hookrun.supervisor.api.host import Host
from hookrun.supervisor.settings.tree import load_settings
from hookrun.supervisor.tools.threads import in_thread

_LIVE: Final = ("timeouts", "plugins", "ingest")

_logger = logging.getLogger("hookrun.settings")


async def reload_settings(host: Host) -> Reloaded:
    return await host.reloads.take("settings", lambda: _reload(host))


async def _reload(host: Host) -> Reloaded:
    fresh = await in_thread(load_settings, host.home.settings_file, host.overrides)
    changed = {
        name: table
        for name, table in asdict(fresh).items()
        if table != getattr(host.settings, name)
    }
    live = {name: table for name, table in changed.items() if name in _LIVE}
    await host.runtime.reconfigure(fresh.timeouts, fresh.plugins)
    host.ingest.reconfigure(fresh.ingest)
    host.settings = replace(host.settings, **live)
    reloaded = Reloaded(applied=list(live), needs_restart=[n for n in changed if n not in live])
    _logger.info("Reloaded. Applied: %s.", ", ".join(live) or "no change")
    if reloaded.needs_restart:
        _logger.warning("Restart to apply: %s.", ", ".join(reloaded.needs_restart))
    return reloaded

"""Notifications for the operator's `notify.urls`, each sent by a process that ends with it."""

import asyncio
import logging
from contextlib import suppress
from typing import Final

from hookrun.protocol.calls.notify import Show
from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.sources import admit_proxy
from hookrun.supervisor.clock import Clock
from hookrun.supervisor.runtime.instance import Instance
from hookrun.supervisor.runtime.invocation import Invocation
from hookrun.supervisor.settings.network import NetworkSettings, NotifySettings
from hookrun.supervisor.workers.program import Program, require_library

_PROCESSES: Final = 4

_logger = logging.getLogger("hookrun.notify")


def _turn(_: Instance) -> asyncio.Lock:
    """A plugin's notifications go in order, and so cannot take every process."""
    return asyncio.Lock()


class NotifyUrls:
    def __init__(self, settings: NotifySettings, network: NetworkSettings, clock: Clock) -> None:
        self._settings = settings
        self._network = network
        self._clock = clock
        self._processes = asyncio.Semaphore(_PROCESSES)

    async def send(self, caller: Invocation, shown: Show) -> None:
        """Raises only if no URL took it, since a second try would repeat it at those that did."""
        urls = self._settings.urls
        try:
            require_library("apprise", "`notify.urls`")
        except HookError as error:
            _logger.warning("%s", error.message)
            raise
        async with caller.instance.part(_turn), self._processes:
            problems = await self._problems(shown)
        for at, problem in problems.items():
            scheme = urls[at].partition(":")[0]
            _logger.warning(
                "notify.urls[%d] (%s) %s, for %s", at, scheme, problem, caller.plugin.id
            )
        if len(problems) == len(urls):
            raise HookError(CapabilityCode.NOTIFIER_FAILED, "none of `notify.urls` took it")

    async def _problems(self, shown: Show) -> dict[int, str]:
        urls, timeout = self._settings.urls, self._settings.timeout
        order = {"urls": urls, "title": shown.title, "body": shown.body, "icon": shown.icon}
        # In full: `requests` would take the host of `proxy:3128` for a scheme.
        order |= {"proxy": admit_proxy(self._network.proxy or ""), "ca_file": self._network.ca_file}
        reports: dict[int, str | None] = {}
        program = Program("notify")
        try:
            with program.limited(self._clock, timeout), suppress(EOFError):
                await program.send(order)
                while len(reports) < len(urls):
                    at, problem = await program.receive()
                    reports[at] = problem
        finally:
            await program.close()
        late = f"took over {timeout:g} s (notify.timeout)"
        silence = late if program.timed_out else "was not tried, because Apprise failed"
        return {at: problem for at in range(len(urls)) if (problem := reports.get(at, silence))}

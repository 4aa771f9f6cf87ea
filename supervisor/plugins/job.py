"""What the recovery job works through. Unlike a start, it fetches the installs that are queued."""

import logging
from contextlib import suppress
from typing import Any

from hookrun.journal.store.install_requests import (
    ForgetRequest,
    InstallRequest,
    find_request,
    outstanding_page,
    request_id,
)
from hookrun.protocol.codes import CODES, Fault, StorageCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.plugins import Outcome
from hookrun.protocol.runs import Offer
from hookrun.supervisor.plugins.repository import PluginRepository
from hookrun.supervisor.plugins.service import Packages

logger = logging.getLogger("hookrun.packages")


class Outstanding:
    """The queued installs and the unfinished ones, as one list for a cycle to work through."""

    def __init__(self, repository: PluginRepository, packages: Packages, offer: Offer) -> None:
        self._store = repository.store
        self._label = repository.label
        self._packages = packages
        self._offer = offer

    async def page(self, after: tuple[str, str] | None, size: int) -> Any:
        return await self._store.read(outstanding_page, after, size)

    async def recover(self, key: str, id: str) -> Outcome:
        try:
            if request := await self._store.read(find_request, key, id):
                await self._install(request)
                return "settled"
        except HookError as error:
            return await self._outcome_of(error, key, id)
        return await self._packages.recover_one(key, id)

    async def _install(self, request: InstallRequest) -> None:
        registry = await self._packages.registries.holding(request.key)
        await self._packages.install(
            registry, request.source, None, request.approved, request.grants, self._offer, request
        )
        # No activation has taken it away if that very package was installed already.
        await self._store.writer.write(ForgetRequest(request.key, request.id))

    async def _outcome_of(self, error: HookError, key: str, id: str) -> Outcome:
        with suppress(HookError):
            if await self._store.read(request_id, key) != id:
                return "superseded"
        logger.warning("The install of %s stays queued: %s", await self._label(key), error)
        passing = error.code in CODES and CODES[error.code].fault is Fault.HOST
        return "retry" if passing and error.code != StorageCode.CORRUPT else "manual_required"

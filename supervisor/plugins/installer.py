"""The one path from an approved lock to an active plugin. Installs and recovery both take it.

    queued > staged > activating > active | failed

The state found decides the action, and each step is a compare-and-set, so anyone may take any
step again after a crash.
"""

import logging
from contextlib import suppress
from typing import Protocol

import msgspec
from msgspec.structs import replace

from hookrun.journal.store.installations import Moved, PackageLock, StoredInstallation, lock_digest
from hookrun.protocol.plugins import InstallState, Outcome

logger = logging.getLogger("hookrun.packages")


class BadEvidence(Exception):
    """Stored facts contradict each other, and trying again will not help."""


class Repository(Protocol):
    async def head(self, key: str) -> StoredInstallation | None: ...

    async def label(self, key: str) -> str:
        """The plugin and its tenant, by their names."""

    def is_anothers(self, head: StoredInstallation) -> bool:
        """Whether another node is seeing it through, and still has time to."""

    async def move(
        self, seen: StoredInstallation, to: InstallState, staged: str | None = None
    ) -> Moved: ...

    async def activate(self, seen: StoredInstallation, lock: PackageLock) -> Moved:
        """Commit `active`, the new generation and the superseded deliveries together."""


class Stager(Protocol):
    async def stage(self, lock: PackageLock) -> None: ...

    async def staged(self, lock: PackageLock) -> str:
        """The digest of the staged tree, computed from the disk."""


class Publisher(Protocol):
    async def publish(self, lock: PackageLock) -> None: ...

    async def published(self, lock: PackageLock) -> bool: ...


class _Conflict(Exception):
    def __init__(self, seen: StoredInstallation) -> None:
        self.seen = seen


def verified_lock(head: StoredInstallation) -> PackageLock:
    try:
        lock = PackageLock.decode(head.lock)
    except msgspec.DecodeError as error:
        raise BadEvidence(f"its lock is malformed: {error}") from None
    recorded = (head.key, head.id, head.lock_digest)
    if (lock.key, lock.installation_id, lock_digest(head.lock)) != recorded:
        raise BadEvidence("its lock is not the one that was approved")
    return lock


class Installer:
    def __init__(self, repository: Repository, stager: Stager, publisher: Publisher) -> None:
        self._repository = repository
        self._stager = stager
        self._publisher = publisher

    async def install(self, key: str, installation_id: str) -> bool:
        """Drive one that was just queued. If it did not become active here, read its record."""
        head = await self._repository.head(key)
        if head and (head.id, head.state) == (installation_id, "queued"):
            with suppress(_Conflict):
                await self._drive(head, verified_lock(head))
                return True
        return False

    async def recover(self, key: str, installation_id: str) -> Outcome:
        """`advance`, with every failure turned into an outcome. Causes go to the log."""
        try:
            return await self.advance(key, installation_id)
        except Exception as error:
            label = await self._repository.label(key)
            logger.warning("The install of %s is unfinished: %s", label, error)
            if isinstance(error, BadEvidence):
                return "manual_required"
            return await self._reread(key, installation_id)

    async def advance(self, key: str, installation_id: str) -> Outcome:
        head = await self._repository.head(key)
        if head is None or head.id != installation_id:
            return "superseded"
        if self._repository.is_anothers(head):
            return "retry"
        try:
            if not head.settled:
                await self._drive(head, verified_lock(head))
        except _Conflict as conflict:
            return await self._reread(key, installation_id, conflict.seen)
        return "settled"

    async def _drive(self, head: StoredInstallation, lock: PackageLock) -> None:
        if head.state == "activating":
            # Someone won the right to publish, so it is never done again.
            arrived = await self._publisher.published(lock)
        else:
            head = await self._stage(head, lock)
            if await self._repository.move(head, "activating") != "applied":
                raise _Conflict(head)  # The winner may still be publishing: do not inspect.
            head = replace(head, state="activating")
            await self._publisher.publish(lock)
            arrived = True
        if arrived:
            moved = await self._repository.activate(head, lock)
        else:
            label = await self._repository.label(head.key)
            logger.warning("The install of %s was never published, and has failed.", label)
            moved = await self._repository.move(head, "failed")
        if moved == "conflict":
            raise _Conflict(head)

    async def _stage(self, head: StoredInstallation, lock: PackageLock) -> StoredInstallation:
        if head.state == "queued":
            await self._stager.stage(lock)
        computed = await self._stager.staged(lock)
        if head.state == "queued":
            await self._repository.move(head, "staged", computed)
            stored = await self._repository.head(head.key)
            if stored is None or (stored.id, stored.state) != (head.id, "staged"):
                raise _Conflict(head)
            head = stored
        if head.staged != computed:
            raise BadEvidence("its staged files are not the ones recorded")
        return head

    async def _reread(
        self, key: str, installation_id: str, conflicted: StoredInstallation | None = None
    ) -> Outcome:
        try:
            head = await self._repository.head(key)
        except Exception:
            return "retry"
        if head is None or head.id != installation_id:
            return "superseded"
        if head.settled:
            return "settled"
        return "manual_required" if head == conflicted else "retry"

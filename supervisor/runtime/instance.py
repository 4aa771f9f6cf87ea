"""An installed plugin, and the one object that owns all that the host keeps for it in memory."""

from __future__ import annotations

import errno
import os
import posixpath
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeVar

from hookrun.journal.writer.cells import Basis, Cell
from hookrun.protocol.hosts import HostMatcher, Target
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.runs import OnFailure
from hookrun.protocol.tenants import DEFAULT_CONCURRENCY
from hookrun.supervisor.logs.plugin_logs import NO_LOG, PluginLog
from hookrun.supervisor.runtime.tenant import TenantState
from hookrun.supervisor.settings.runtime import PluginSettings

if TYPE_CHECKING:
    from hookrun.supervisor.runtime.lane import Lane

T = TypeVar("T")

# Beside the heap that a Motrix plugin asks for, its worker has this much for messages.
_MOTRIX_HEADROOM_MB: Final = 32


@dataclass(frozen=True, kw_only=True, eq=False)
class InstalledPlugin:
    """What the tables say of one plugin."""

    manifest: Manifest
    # SHA-256 of the bundle file.
    digest: str
    # A folder, or the files themselves for a plugin that is not installed.
    files: Path | Mapping[str, bytes]
    builtin: bool = False
    # Hooks whose failure is isolated whatever their role.
    optional_hooks: frozenset[str] = frozenset()
    # The default of the operator's setting.
    on_failure: OnFailure = "skip"
    enabled: bool = True
    quarantined: bool = False
    # The effective set: those required and not revoked, and the optional ones granted.
    permissions: frozenset[str] = frozenset()
    generation: int = 0
    # That it still has this generation, for the writer to check where another node may change it.
    basis: Basis | None = None
    # Stored settings, secrets still encrypted.
    config: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return self.manifest.id

    @property
    def version(self) -> str:
        return self.manifest.version

    @cached_property
    def runnable(self) -> bool:
        granted = self.permissions.issuperset(self.manifest.permissions)
        return granted and self.enabled and self.configured and not self.quarantined

    @property
    def configured(self) -> bool:
        """A Motrix plugin runs without its required settings, as it does in Motrix."""
        return self.manifest.is_motrix or not self.manifest.missing_settings(self.config)

    def read(self, name: str) -> bytes:
        """One of its files. Blocks, and raises OSError."""
        if isinstance(self.files, Path):
            return (self.files / name).read_bytes()
        try:
            return self.files[posixpath.normpath(name)]
        except KeyError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name) from None


class Instance:
    """One plugin of one tenant, under one policy. A policy change closes it and makes another.

    Services keep nothing by plugin id. Each asks the instance for its `part`, such as a breaker,
    a rate limiter or some threads, so that closing the instance frees them all.
    """

    def __init__(
        self,
        plugin: InstalledPlugin,
        settings: PluginSettings,
        log: PluginLog = NO_LOG,
        tenant: TenantState | None = None,
    ) -> None:
        self.id = plugin.id
        self.tenant = tenant or TenantState()
        self.key = self.tenant.prefix + plugin.id
        # A trial load is not, so its CPU time goes on no bill.
        self.installed = False
        # Both are replaced when a setting changes that grants nothing.
        self.plugin = plugin
        self.settings = settings
        self.log = log
        self.declared_hosts = HostMatcher(plugin.manifest.host_permissions)
        # Whatever is written for it, or made out to it, claims this cell.
        self.cell = Cell(f"plugin {plugin.id}", plugin.basis)
        self.claim = self.cell.claim()
        self.admitting = True
        self.lane: Lane | None = None
        # A part that holds more than memory says here how to give it back.
        self.held = AsyncExitStack()
        self._allowed_hosts = None if settings.hosts is None else HostMatcher(settings.hosts)
        self._parts: dict[object, Any] = {}

    @property
    def concurrency(self) -> int:
        """How many workers it may have."""
        if self.plugin.manifest.is_motrix:
            return 1
        return self.tenant.limits.concurrency or DEFAULT_CONCURRENCY

    @property
    def whole_heap_mb(self) -> int | None:
        """None for a Motrix plugin that has what it asks for."""
        manifest, limit = self.plugin.manifest, self.tenant.limits.memory_mb
        if not manifest.is_motrix:
            return limit or manifest.requested_heap_mb
        return limit if limit and limit < manifest.requested_heap_mb + _MOTRIX_HEADROOM_MB else None

    def part(self, make: Callable[[Instance], T]) -> T:
        """What `make` made for this instance the first time it was asked."""
        part: T | None = self._parts.get(make)
        if part is None:
            part = self._parts[make] = make(self)
        return part

    def may_reach(self, target: Target) -> bool:
        """Whether it declared the URL, and its operator did not leave that out."""
        allowed = self._allowed_hosts is None or self._allowed_hosts.matches(target)
        return allowed and self.declared_hosts.matches(target)

    async def close(self) -> None:
        self.admitting = False
        self.cell.revoke_nowait()
        await self.held.aclose()
        self._parts.clear()
        self.lane = None

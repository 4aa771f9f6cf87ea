"""The capability table: a row per method that a guest may call. No row, no call."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec

from hookrun.protocol.codes import CapabilityCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.messages import CapabilityCall
from hookrun.supervisor.runtime.instance import InstalledPlugin
from hookrun.supervisor.runtime.invocation import Invocation

A = TypeVar("A")

# The version of an outside program that a plugin can use, if any. It raises if one is required.
Program = Callable[[InstalledPlugin], Awaitable[str | None]]


class Attached(NamedTuple):
    """A reply with data too large or too raw for JSON."""

    value: Any
    data: bytes
    data_as: Literal["bytes", "text", "json"] = "bytes"


@dataclass(frozen=True)
class Capability(Generic[A]):
    method: str
    args: type[A]
    # Returns, or awaits, a JSON value or `Attached`. A HookError becomes the guest's rejection.
    handler: Callable[[Invocation, A, bytes | None], Any]
    permission: str | None = None
    # A wider permission that includes it.
    or_permission: str | None = None
    # The hooks during which it may be called, if not at any time.
    hooks: frozenset[str] | None = None
    # False for a short call, such as a write, that finishes even if the guest did not await it.
    cancellable: bool = True
    # The code of a refusal outside any hook, if it has one of its own.
    outside_hook: str | None = None


class CapabilityTable:
    def __init__(self) -> None:
        self._rows: dict[str, tuple[Capability[Any], msgspec.json.Decoder[Any]]] = {}
        # By permission, for the capabilities that need one.
        self.programs: dict[str, Program] = {}

    def add(self, rows: Iterable[Capability[Any]]) -> None:
        for row in rows:
            self._rows[row.method] = row, msgspec.json.Decoder(row.args)

    def available(self, permissions: frozenset[str]) -> list[str]:
        """The namespaces in which these permissions can call something."""
        usable = (row for row, _ in self._rows.values() if _permitted(row, permissions))
        return sorted({row.method.rpartition(".")[0] for row in usable})

    def admit(self, invocation: Invocation, call: CapabilityCall) -> tuple[Capability[Any], Any]:
        """Gate a call by permission, phase and invocation. Its handler gates any path."""
        if call.method not in self._rows:
            raise HookError(CapabilityCode.UNKNOWN, f"{call.method} is not a capability")
        row, decoder = self._rows[call.method]
        if not _permitted(row, invocation.permissions):
            needs = f"{row.method} needs the permission `{row.permission}`"
            raise HookError(CapabilityCode.UNAVAILABLE, needs)
        # Evaluating the bundle is the one phase in which nothing may be called.
        if invocation.phase == "load" or (row.hooks and invocation.name not in row.hooks):
            code = None if invocation.phase == "hook" else row.outside_hook
            when = f"{row.method} cannot be called during {invocation.name}"
            raise HookError(code or CapabilityCode.DISALLOWED_IN_PHASE, when)
        invocation.check_live()
        try:
            return row, decoder.decode(call.args)
        except (ValueError, RecursionError) as error:
            raise HookError(CapabilityCode.BAD_ARGS, f"{row.method}: {error}") from None


def _permitted(row: Capability[Any], permissions: frozenset[str]) -> bool:
    return not row.permission or row.permission in permissions or row.or_permission in permissions

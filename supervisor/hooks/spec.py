"""What a hook is. The core knows no hook but by these two values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

from hookrun.protocol.errors import HookError
from hookrun.supervisor.runtime.instance import InstalledPlugin, Instance
from hookrun.supervisor.runtime.recorder import Trace
from hookrun.supervisor.runtime.registry import Snapshot

Answer = TypeVar("Answer")


@dataclass(frozen=True, kw_only=True, eq=False)
class HookSpec(Generic[Answer]):
    name: str
    answer: type[Answer]
    # What bounds one plugin's turn: a key under `timeouts`, or seconds that include its wait.
    timeout: str | float
    # Whether this plugin's failure ends the chain. If not, its answer is dropped with a warning.
    stops_chain: Callable[[InstalledPlugin], bool]
    # Whether this plugin throws in order to say no, and so has worked when it does.
    throws_verdicts: Callable[[InstalledPlugin], bool] = lambda _: False
    # An open breaker ends the chain too, whatever the plugin's settings say.
    never_skips: bool = False
    # All plugins are asked at once.
    side_by_side: bool = False
    # As `RunHook` has it.
    max_bytes: int = 0

    @cached_property
    def decode(self) -> Callable[[msgspec.Raw], Answer]:
        return msgspec.json.Decoder(self.answer).decode


class Chain(ABC, Generic[Answer]):
    """One run of a hook: whom it asks, what each is given, and how their answers combine."""

    spec: HookSpec[Answer]
    # As an `Invocation` has them.
    subject: str | None = None
    scope: object = None
    # It has its answer, and asks nobody else.
    done = False

    @abstractmethod
    def candidates(self, snapshot: Snapshot) -> list[Instance]:
        """In the order that they run."""

    async def ready(self) -> None:
        """Awaited between two turns, and charged to neither plugin."""

    @abstractmethod
    def input(self, trace: Trace) -> tuple[object, dict[str, Any]]:
        """The plugin's input and its metadata. ValueError if they are past a limit."""

    @abstractmethod
    async def accept(self, trace: Trace, answer: Answer) -> None:
        """Take all of the answer, or raise ValueError or HookError and take none."""

    def invalid(self, error: Exception) -> tuple[str, dict[str, Any]]:
        """The message and the details for an answer that could not be read or accepted."""
        return f"{self.spec.name} gave an invalid answer: {error}", {}

    def turn_ended(self, trace: Trace, error: HookError | None) -> None:
        """For a chain that keeps an account."""

    def never_asked(self, instance: Instance) -> None:
        """The chain ended before this plugin's turn."""

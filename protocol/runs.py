"""One run of an application's hook, as its caller and the home's owner speak of it.

They may be different processes, with different versions of the application. So the caller sends the
hook's rules along, and the owner asks it to check each answer and to run each function.
"""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from hookrun.protocol import limits
from hookrun.protocol.messages import Refusal
from hookrun.protocol.tasks import Notice

# Words joined by dots. It is also what follows `api.` in JavaScript.
NAME: Final = r"(?=.{1,128}\Z)[A-Za-z_][A-Za-z0-9_-]*(\.[A-Za-z0-9_][A-Za-z0-9_-]*)*"
LONGEST_TIMEOUT: Final = 3600

HookMode = Literal["chain", "first", "collect"]
OnFailure = Literal["skip", "stop"]
HookName = Annotated[
    str, Meta(pattern=rf"\A{NAME}\Z", description="words joined by dots, such as order.created")
]
ValueBytes = Annotated[int, Meta(ge=1, le=limits.LARGEST_VALUE_BYTES)]


class HookRules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: HookName
    mode: HookMode
    on_failure: OnFailure
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)]
    max_bytes: ValueBytes


class RunRequest(Struct, frozen=True, forbid_unknown_fields=True):
    rules: HookRules
    tenant: str | None
    input: bytes


class RunOutcome(Struct, frozen=True):
    # The plugins whose answers count, in their order.
    answered: list[str]
    warnings: list[Notice]


class CheckAnswer(Struct, frozen=True, tag=True):
    plugin_id: str
    answer: bytes
    # Another plugin will be given it.
    passed_on: bool


class CallFunction(Struct, frozen=True, tag=True):
    name: str
    # A JSON list.
    args: bytes
    tenant: str | None
    plugin_id: str
    permissions: frozenset[str]
    # Whatever the function asks of hookrun joins this invocation's call chain.
    invocation_id: str


Question = CheckAnswer | CallFunction
# JSON, or why there is none.
Response = bytes | Refusal


class Offer(Struct, frozen=True, kw_only=True):
    """What an application has declared, by name."""

    hooks: frozenset[str] = frozenset()
    events: frozenset[str] = frozenset()
    permissions: frozenset[str] = frozenset()

    @property
    def is_empty(self) -> bool:
        """As it is where no application is at hand."""
        return not (self.hooks or self.events or self.permissions)

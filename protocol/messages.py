"""The messages between the supervisor and one worker.

Guest code runs only inside an *entry*. The supervisor opens one with a fresh invocation id and the
worker closes it with one `Exit`; there is never more than one open. Every message in between
carries that id, so a worker that sends any other, or speaks between entries, is broken. The one
exception is `Declined`, which is about a hook that was sent ahead of its turn.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from hookrun.protocol import limits
from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import (
    Count,
    Dto,
)

NULL = Raw(b"null")
LogLevel = Literal["trace", "debug", "info", "warn", "error", "fatal"]
Name = Annotated[str, Meta(max_length=limits.ID_BYTES)]
Priority = Annotated[int, Meta(ge=-limits.SAFE_INTEGER, le=limits.SAFE_INTEGER)]
CallNumber = Annotated[int, Meta(ge=0, le=limits.SAFE_INTEGER)]


class Message(
    Struct,
    frozen=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
    rename="camel",
    tag=True,
    tag_field="kind",
):
    invocation_id: Annotated[str, Meta(min_length=1, max_length=limits.ID_BYTES)]


# Entries, supervisor to worker.


class AppInfo(Dto, frozen=True, kw_only=True):
    version: str
    platform: Literal["darwin", "win32", "linux"]
    runtime: Literal["electron", "server"]
    arch: Literal["x64", "arm64"]


class Locale(Dto, frozen=True, kw_only=True):
    language: str
    dir: Literal["ltr", "rtl"]
    messages: dict[str, str]


class Identity(Dto, frozen=True):
    plugin: str
    tenant: str | None


class Attempt(Dto, frozen=True):
    id: str
    attempt: int


class Load(Message, frozen=True, kw_only=True):
    """Evaluate the bundle. The exit's output is `Loaded`."""

    source: str
    filename: str
    app: AppInfo
    locale: Locale
    # Namespaces whose `available` flag is true, such as "http" and "fs.task".
    available: list[str]
    # The hooks that it may register.
    hooks: list[str]
    # By namespace, the version of the outside program behind it.
    versions: dict[str, str] = {}
    # `Loaded.imports` from an earlier load of the same bundle.
    imports: list[int] | None = None
    # Set for a plugin that is written for the "hookrun" module.
    identity: Identity | None = None
    # The whole heap, in place of the worker's usual one.
    heap_mb: int | None = None
    # Another worker of the plugin runs the timers that are made at its top level.
    extra: bool = False
    # There is no plugin and no bundle: code comes in `RunCode`.
    is_sandbox: bool = False


class RunHook(Message, frozen=True):
    """Any hook, or any event. The exit's output is the plugin's answer."""

    hook: str
    input: Raw
    # What the plugin has stored about the hook's subject. The supervisor checked it when it was
    # written, and the worker does so again.
    metadata: dict[str, Any] = {}
    # Nobody awaits an answer to an event, so its handler is given no way to change anything.
    is_event: bool = False
    # For a delivery that holds less than its plugin: the namespaces that it may use.
    available: list[str] | None = None
    # The rest is for an application's own: the largest that a value may be, the delivery of an
    # event, and the plugin's settings if the worker has not been given these yet.
    max_bytes: int = 0
    delivery: Attempt | None = None
    config: dict[str, Any] | None = None
    # Set if it is sent ahead of its turn: the latest that it may start, by the monotonic clock.
    start_by: float | None = None


class RunCommand(Message, frozen=True):
    """The exit's output is the handler's result."""

    command: str
    args: Raw = NULL
    # As in `RunHook`.
    available: list[str] | None = None


# What a sandbox's stack traces call its source, and all other code that it is given.
SOURCE_FILE, EVAL_FILE = "source.js", "eval.js"


class RunCode(Message, frozen=True):
    """For a sandbox. The exit's output is the value of the last expression, unless `is_source`."""

    code: str
    # An object, whose members become globals.
    variables: Raw = NULL
    # The largest that those may be, and the output.
    max_bytes: int = 0
    is_source: bool = False


class CallExport(Message, frozen=True):
    """For a sandbox. The exit's output is the function's result."""

    name: str
    args: Raw
    max_bytes: int


class RunLifecycle(Message, frozen=True):
    event: Literal["activate", "deactivate"]


class RunTimers(Message, frozen=True):
    """Fire the due timers that outlived their entry."""


class ConfigChanged(Message, frozen=True):
    # Each has `key`, and `oldValue` and `newValue` unless unset.
    changes: list[dict[str, Any]]


class LocaleChanged(Message, frozen=True):
    locale: Locale


# Inside an entry.


class Abort(Message, frozen=True):
    """Fire `ctx.signal`, then reject the entry's capability calls. The kill follows a grace."""

    reason: str


class Chunk(Message, frozen=True):
    """A leading piece of an attachment, sent right before the call or reply with its last."""

    call: CallNumber
    data: Annotated[bytes, Meta(max_length=limits.CHUNK_BYTES)]


class CapabilityCall(Message, frozen=True, tag="Call"):
    call: CallNumber
    method: Name
    args: Raw
    data: Annotated[bytes, Meta(max_length=limits.CHUNK_BYTES)] | None = None


class CancelCall(Message, frozen=True):
    """The guest no longer wants this call's reply, and has rejected its promise."""

    call: CallNumber


class Refusal(Dto, frozen=True):
    code: str
    message: str


class Reply(Message, frozen=True):
    call: CallNumber
    value: Raw = NULL
    refusal: Refusal | None = None
    data: bytes | None = None
    # What the guest gets of the attachment: a Uint8Array, lossy UTF-8 text, or parsed JSON.
    data_as: Literal["bytes", "text", "json"] = "bytes"


class Lookup(Message, frozen=True):
    """Ask for data that a worker cannot read. It sends nothing more until `Found` has come."""

    table: Annotated[str, Meta(max_length=limits.ID_BYTES)]
    key: Annotated[str, Meta(max_length=2 * limits.KIB)]


class Found(Message, frozen=True):
    """Always sent, even after an `Abort`."""

    value: Raw


class Log(Message, frozen=True):
    level: LogLevel
    message: str
    fields: Raw = NULL


class GuestFailure(Dto, frozen=True, kw_only=True):
    cause: Literal[
        "threw",
        "rejected",
        "unparsable",
        "out_of_memory",
        "output_too_large",
        "output_not_json",
        "not_registered",
        "capability_at_top_level",
    ]
    message: str
    # The guest chose these, and can imitate ours: report them, never act on them.
    code: str | None = None
    stack: str | None = None
    # It can only put off the plugin's own retry.
    retry_after_ms: Count | None = None

    def __post_init__(self) -> None:
        check_text("message", self.message, limits.ERROR_MESSAGE_BYTES)
        check_text("code", self.code, limits.ERROR_CODE_BYTES)
        check_text("stack", self.stack, limits.ERROR_MESSAGE_BYTES)


class Exit(Message, frozen=True):
    # Decoded by whoever opened the entry: a bad effect fails one call, not the worker.
    output: Raw = NULL
    failure: GuestFailure | None = None
    # Milliseconds until the next live timer is due.
    timer_due: Annotated[int, Meta(ge=0, le=30_000)] | None = None


class Declined(Message, frozen=True):
    """This hook was sent ahead and will not be run, nor will any that was sent behind it."""


class Loaded(Dto, frozen=True, kw_only=True):
    hooks: list[Name]
    has_activate_handler: bool
    # Offsets in the source of the SDK's real import specifiers.
    imports: list[int]
    # What it passed to `on`, with the priorities, and to `commands.register`.
    subscriptions: Annotated[dict[Name, Priority], Meta(max_length=256)] = {}
    commands: Annotated[list[Name], Meta(max_length=64)] = []


SandboxEntry = RunCode | CallExport
Entry = (
    Load
    | RunHook
    | RunCommand
    | RunLifecycle
    | RunTimers
    | ConfigChanged
    | LocaleChanged
    | SandboxEntry
)
HostMessage = Entry | Abort | Chunk | Reply | Found
WorkerMessage = Exit | CapabilityCall | CancelCall | Chunk | Log | Lookup | Declined


def frame_limit(entry: HostMessage) -> int:
    """The largest that the entry may be, and any message of the worker's inside it."""
    if isinstance(entry, (RunHook, CallExport)):
        return limits.MESSAGE_BYTES + entry.max_bytes
    if isinstance(entry, RunCode):  # JSON writes a character in at most six bytes.
        return limits.MESSAGE_BYTES + entry.max_bytes + 6 * len(entry.code)
    return limits.MESSAGE_BYTES

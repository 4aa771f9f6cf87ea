"""The control socket's protocol.

The owner greets first, so a client knows that whatever it sends next has been accepted. Then come
one request, any number of `item` frames if it asked for a stream, and one `result` or `error`.
An operation's `progress` frames come before those, if the request said `progress`.
During a run the owner also sends numbered `question` frames, and the client a `response` to each.

A connection ends there, unless the request said `keep`. Before the owner closes a kept connection
it sends `HUNG_UP`, which tells the client that any request that crossed it has not begun.
"""

import json
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec

from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError, exhaustion, rebuilt_error
from hookrun.protocol.exact_json import check_keys
from hookrun.protocol.finalize import Progress
from hookrun.protocol.framing import FrameDecoder, frame
from hookrun.protocol.limits import MIB
from hookrun.protocol.runs import Question, Response, RunOutcome
from hookrun.supervisor.api.operations.declare import Arguments, Declared
from hookrun.supervisor.app.declarations import App
from hookrun.supervisor.app.functions import CALLED_BY
from hookrun.supervisor.app.runs import Result, Run
from hookrun.supervisor.home import Home
from hookrun.supervisor.tracing import current_parent

GREETING = b"hookrun/1\n"
# In its place, and as long: the owner is starting or stopping, and accepts nothing.
WAIT = b"hookrun/-\n"
GREETING_SECONDS = 10
# In place of the name of an operation.
RUN = "run"
EMIT = "api._emit"
PROGRESS = "progress"
HUNG_UP = {"hung_up": True}
READ_BYTES = 256 * 1024
REQUEST_BYTES = 256 * MIB
_REPLY_BYTES = 2048 * MIB
# They judge a plugin by the application's declarations, and the caller's may be the newer.
_JUDGED = {"plugins.install", "plugins.check", "plugins.pack"}


class Query(NamedTuple):
    operation: str
    arguments: object
    # What version 0.1 of the owner refuses, and can do without.
    extras: dict[str, object]

    def encoded(self) -> bytes:
        message = {"operation": self.operation, "arguments": self.arguments, **self.extras}
        try:
            if self.operation not in (RUN, EMIT):  # Their values are JSON already.
                # The owner would see only one of the two. It judges what msgspec cannot write.
                with suppress(TypeError, UnicodeError):
                    check_keys("arguments", self.arguments)
            return encode(message, REQUEST_BYTES)
        except (TypeError, ValueError, RecursionError) as error:
            raise HookError(HostCode.INVALID_ARGUMENT, f"cannot be sent: {error}") from None

    def is_too_new(self, reply: dict[str, Any]) -> bool:
        complaint = reply.get("error", {}).get("message")
        unknown = "not a request: Object contains unknown field `{}`"
        return bool(complaint) and complaint in map(unknown.format, self.extras)


def most_connections() -> int:
    """How many one process holds at once, so that its other work still has descriptors."""
    return max(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, 2)


@contextmanager
def socket_address(home: Home) -> Iterator[str]:
    """An address of at most 108 bytes, however long the home's path is."""
    folder = os.open(home.root, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{home.control_socket.name}"
    finally:
        os.close(folder)


def encode(message: object, max_size: int = _REPLY_BYTES) -> bytes:
    # Not msgspec's JSON: this one escapes the surrogates that stand for a path's exact bytes.
    # It also keeps a NaN, for the owner to refuse as it would in its own process.
    return frame(json.dumps(msgspec.to_builtins(message)).encode(), max_size)


def decoder(max_size: int = _REPLY_BYTES) -> FrameDecoder[Any]:
    return FrameDecoder(json.loads, max_size)


def refuse_callbacks(declared: Declared, arguments: Arguments) -> None:
    """Progress is only told. Any other callback may guard something, and is waited for."""
    for name in declared.signature.callbacks - {PROGRESS}:
        if arguments.get(name) is not None:
            problem = f"`{name}` is a callback, which cannot cross the control socket"
            raise HookError(HostCode.MISUSE, problem)


def request(declared: Declared, arguments: Arguments, app: App | None) -> Query:
    refuse_callbacks(declared, arguments)
    offer = app.offer if app and declared.name in _JUDGED else None
    sent = {name: it for name, it in arguments.items() if name != PROGRESS}
    told = arguments.get(PROGRESS) is not None
    return _request(declared.name, sent, keep=declared.name == EMIT, offer=offer, progress=told)


def run_request(run: Run) -> Query:
    return _request(RUN, run.request, keep=True)


def question_in(reply: dict[str, Any]) -> Question | None:
    if "question" not in reply:
        return None
    asked: Question = msgspec.convert(reply["question"], Question)
    return asked


def progress_in(reply: dict[str, Any]) -> Progress | None:
    return msgspec.convert(reply[PROGRESS], Progress) if PROGRESS in reply else None


def response_to(reply: dict[str, Any], response: Response) -> bytes:
    return encode({"number": reply["number"], "response": response})


def result_of(run: Run, reply: dict[str, Any]) -> Result[Any]:
    return run.result(_value(reply, RunOutcome))


def _request(operation: str, arguments: object, **wishes: object) -> Query:
    extras = {"called_by": CALLED_BY.get(), "traceparent": current_parent(), **wishes}
    return Query(operation, arguments, {name: it for name, it in extras.items() if it})


def value_of(declared: Declared, reply: dict[str, Any]) -> Any:
    return _value(reply, declared.signature.result)


def _value(reply: dict[str, Any], kind: Any) -> Any:
    if "error" in reply:
        raise rebuilt_error(reply["error"])
    return msgspec.convert(reply["item" if "item" in reply else "result"], kind)


def not_serving(home: Home) -> HookError:
    advice = f"the owner of {home.root} is starting or stopping; try again"
    return HookError(HostCode.NOT_RUNNING, advice, details={"owned": True})


def unanswered(home: Home, greeting: bytes, error: Exception | None) -> HookError:
    """Why a connection ended with no result, going by what the owner first said."""
    if greeting == GREETING:
        lost = f"the owner of {home.root} went away before it answered"
        return HookError(HostCode.CONNECTION_LOST, f"{lost}; check the outcome, or repeat")
    if greeting == WAIT:
        return not_serving(home)
    # A full queue of connections refuses with EAGAIN, and is no shortage of this process's.
    if error and not isinstance(error, BlockingIOError) and (ran_out := exhaustion(error)):
        return ran_out
    advice = f"no supervisor answers on {home.root}; run `hookctl serve`, or pass listen=True"
    return HookError(HostCode.NOT_RUNNING, advice)

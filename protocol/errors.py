"""The one exception that hookrun raises."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from hookrun.protocol.codes import CODES, Fault, HookCode, HostCode, StorageCode
from hookrun.protocol.text import well_formed_json


class HookError(Exception):
    """A failure with a stable `code`, and a `message` that says what to do about it.

    When a guest threw, `code` is still our category; the guest's own is in `details`.
    `retryable` follows from the code, unless whoever raises it knows better.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        plugin_id: str | None = None,
        task_id: str | None = None,
        retryable: bool | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = str(code)
        self.message = message
        self.plugin_id = plugin_id
        self.task_id = task_id
        known = CODES.get(code)
        self.retryable = bool(known and known.retryable) if retryable is None else retryable
        self.details: dict[str, Any] = dict(details or {})

    @property
    def fault(self) -> Fault:
        """Whose fault it is. A code that is not ours can only be the application's."""
        if self.details.get("verdict"):
            return Fault.VERDICT
        return known.fault if (known := CODES.get(self.code)) else Fault.CALLER

    def about(self, plugin_id: str) -> Self:
        """Say whose call this ended. The host's own trouble blames no plugin."""
        if self.fault is not Fault.HOST:
            self.plugin_id = plugin_id
        elif "plugin" not in self.details:
            self.plugin_id, self.details["plugin"] = None, plugin_id
            self.message = f"{plugin_id}: {self.message}"
        return self

    def make_verdict(self) -> None:
        """The plugin threw, but only in order to say no."""
        self.details["verdict"], self.retryable = True, False

    def __str__(self) -> str:
        blamed = f"{self.plugin_id}: " if self.plugin_id else ""
        return f"{blamed}{self.message} [{self.code}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._fields()), ()

    def to_dict(self) -> dict[str, Any]:
        """The error as JSON values; `HookError(**error.to_dict())` rebuilds it."""
        rendered: dict[str, Any] = well_formed_json(self._fields())
        return rendered

    def _fields(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "message": self.message,
            "plugin_id": self.plugin_id,
            "task_id": self.task_id,
            "retryable": self.retryable,
            "details": self.details,
        }


class Rejected(HookError):
    """A plugin called `reject(reason)`. It worked, and said no."""

    @property
    def reason(self) -> str:
        return self.message


def rebuilt_error(fields: Mapping[str, Any]) -> HookError:
    """The error that `to_dict` gave these fields for."""
    return (Rejected if fields["code"] == HookCode.REJECTED else HookError)(**fields)


_EXHAUSTED = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN}


def exhaustion(error: BaseException) -> HookError | None:
    """Our error, if this one or its cause is a lack of descriptors, threads, memory or disk."""
    if isinstance(error, HookError) and error.code == HostCode.EXHAUSTED:
        return HookError(error.code, error.message)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return HookError(StorageCode.FULL, f"{error.strerror}. Free some space and try again.")
    if isinstance(error, OSError) and error.errno in _EXHAUSTED:
        what = error.strerror
    elif isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
        what = error.strerror  # `tempfile` says this when it has no descriptor to try one with.
    elif isinstance(error, RuntimeError) and "start new thread" in str(error):
        what = "No thread can be started"
    elif isinstance(error, ImportError) and os.strerror(errno.EMFILE) in str(error):
        what = os.strerror(errno.EMFILE)  # The loader of extension modules gives only words.
    else:
        return exhaustion(error.__cause__) if error.__cause__ else None
    advice = "Raise the limits on open files, processes and memory, or try again with less at once."
    return HookError(HostCode.EXHAUSTED, f"{what}. {advice}")


def as_shortage(error: BaseException) -> HookError | None:
    """What to raise instead, if a shortage caused `error` and it does not say to try again."""
    if not isinstance(error, HookError):
        return exhaustion(error)
    if error.fault is not Fault.HOST or not error.retryable:
        if ran_out := exhaustion(error):
            ran_out.task_id = error.task_id
        return ran_out
    return None


@contextmanager
def shortages() -> Iterator[None]:
    """Around each way into hookrun. Code within need only keep the cause of what it raises."""
    try:
        yield
    except Exception as error:
        if ran_out := as_shortage(error):
            raise ran_out from error
        raise

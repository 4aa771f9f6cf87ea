"""The one exception that hookrun raises."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hookrun.protocol.codes import CODES, Fault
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

"""What a sandbox's code has written to its console."""

from contextlib import suppress
from typing import Final, Self

import msgspec

from hookrun.protocol.limits import KIB, MIB
from hookrun.protocol.messages import LogLevel
from hookrun.supervisor.logs.plugin_logs import PluginLog

LINES: Final = 2000
LINE_CHARACTERS: Final = 16 * KIB
CHARACTERS: Final = MIB


class LogLine(str):
    """The text of one call of `console.log` or its kin."""

    level: LogLevel

    def __new__(cls, text: str, level: LogLevel = "info") -> Self:
        line = super().__new__(cls, text)
        line.level = level
        return line


_DROPPED: Final = LogLine("[earlier output was dropped]", "warn")


class _PrintedFields(msgspec.Struct):
    """Only the report of an error that nothing caught has any."""

    stack: str = ""


class Output(PluginLog):
    def __init__(self) -> None:
        super().__init__(None, "", 1)
        # The caller may empty it at any time, so the count is only an upper bound.
        self.lines: list[LogLine] = []
        self._characters = 0

    def guest(self, level: LogLevel, message: str, fields: msgspec.Raw, **_: str | None) -> None:
        with suppress(ValueError, RecursionError):
            if stack := msgspec.json.decode(fields, type=_PrintedFields).stack:
                message = f"{message}\n{stack}"
        if len(message) > LINE_CHARACTERS:
            message = f"{message[:LINE_CHARACTERS]}[truncated]"
        self.lines.append(LogLine(message, level))
        self._characters += len(message)
        if self._characters > CHARACTERS:
            self._characters = sum(map(len, self.lines))
        while len(self.lines) > LINES or self._characters > CHARACTERS:
            self.lines[: len(self.lines) // 2] = [_DROPPED]
            self._characters = sum(map(len, self.lines))

"""Each plugin's log on disk: two files of JSON lines, and when its verbose mode ends.

Only the home's owner appends. Anyone may read at any time, and skips what is not a whole entry.
"""

import heapq
import os
import re
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice, takewhile
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, Final

import msgspec

from hookrun.protocol.keys import tenant_of
from hookrun.protocol.logs import LEVELS, LogEntry
from hookrun.protocol.messages import LogLevel

VERBOSE_MS: Final = 3_600_000

_BLOCK_BYTES: Final = 64 * 1024
# JSON lets these through, and a terminal would obey them when the file is printed.
_CONTROLS: Final = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_encode: Final = msgspec.json.Encoder().encode
_decode: Final = msgspec.json.Decoder(LogEntry).decode


class LogFiles:
    def __init__(self, logs: Path, plugin_id: str) -> None:
        self.folder = logs / plugin_id
        self._current = self.folder / "current.ndjson"
        self._previous = self.folder / "previous.ndjson"
        self._verbose = self.folder / "verbose"

    def append(self, entries: Iterable[LogEntry], max_bytes: int) -> None:
        self._make_folder()
        with ExitStack() as stack:
            file = stack.enter_context(self._current.open("a+b"))
            size = file.tell()
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                size += file.write(b"\n")  # A crash or a full disk cut the last line short.
            for line in map(_line, entries):
                if size + len(line) > max_bytes // 2:
                    stack.close()
                    self._current.replace(self._previous)
                    file, size = stack.enter_context(self._current.open("a+b")), 0
                size += file.write(line)

    def newest_first(self) -> Iterator[LogEntry]:
        with ExitStack() as stack:
            files = []
            for path in (self._current, self._previous):
                with suppress(FileNotFoundError):
                    files.append(stack.enter_context(path.open("rb")))
            if len(files) == 2 and os.path.sameopenfile(files[0].fileno(), files[1].fileno()):
                files.pop()  # It was rotated between the two opens.
            for file in files:
                for line in _lines_backwards(file):
                    with suppress(ValueError, RecursionError):
                        yield _decode(line)

    def verbose_period(self) -> range:
        """The times, in Unix milliseconds, whose entries are captured raw."""
        try:
            expires_at = int(self._verbose.read_bytes())
        except (OSError, ValueError):
            return range(0)
        return range(expires_at - VERBOSE_MS, expires_at)

    def start_verbose(self, now_ms: int) -> None:
        self._make_folder()
        self._verbose.write_text(f"{now_ms + VERBOSE_MS}\n")

    def stop_verbose(self) -> None:
        self._verbose.unlink(missing_ok=True)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _make_folder(self) -> None:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)


def logged_plugins(logs: Path) -> list[str]:
    try:
        return sorted(
            entry.name for entry in os.scandir(logs) if entry.is_dir() and not tenant_of(entry.name)
        )
    except FileNotFoundError:
        return []


def _line(entry: LogEntry) -> bytes:
    line = _encode(entry)
    if not line.isascii() or b"\x7f" in line:
        line = _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line.decode()).encode()
    return line + b"\n"


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    position, head = file.seek(0, os.SEEK_END), b""
    while position:
        size = min(max(_BLOCK_BYTES, len(head)), position)
        position -= size
        head, *lines = (os.pread(file.fileno(), size, position) + head).split(b"\n")
        yield from reversed(lines)
    yield head


def read_entries(
    logs: Path,
    plugin_id: str | None = None,
    *,
    task_id: str | None = None,
    level: LogLevel = "trace",
    after: int | None = None,
    limit: int | None = None,
) -> list[LogEntry]:
    """Oldest first: the first `limit` entries that follow `after`, or without it the last."""
    # A caller's id is only ever compared with the folders' names, never made into a path.
    chosen = [name for name in logged_plugins(logs) if plugin_id in (None, name)]
    entries: Iterable[LogEntry] = heapq.merge(
        *(LogFiles(logs, name).newest_first() for name in chosen),
        key=attrgetter("id"),
        reverse=True,
    )
    if after is not None:
        entries = takewhile(lambda entry: entry.id > after, entries)
    levels = LEVELS[LEVELS.index(level) :]
    wanted = (e for e in entries if e.level in levels and task_id in (None, e.task_id))
    page = deque(islice(wanted, limit) if after is None else wanted, maxlen=limit)
    return list(reversed(page))

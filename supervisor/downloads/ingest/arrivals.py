"""Looks at one watched folder, and reports each entry that has new files and has come to rest.

It goes by listings and by our own clock alone: a network volume sends no notification, and its
times may be hours off. Everything here blocks.
"""

import hashlib
import logging
import os
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Final, NamedTuple

from hookrun.journal import inbox
from hookrun.journal.finalize.contents import is_partial_name
from hookrun.journal.finalize.folders import is_within
from hookrun.journal.finalize.outputs import Outputs
from hookrun.journal.store.reports import ImportReports, NewReport
from hookrun.journal.store.store import Store
from hookrun.journal.store.watched import ForgetEntries, NoteEntries, watched_entries
from hookrun.protocol.text import printable
from hookrun.supervisor.clock import Clock, unix_ms
from hookrun.supervisor.downloads.ingest.places import is_system_name
from hookrun.supervisor.downloads.ingest.sightings import sight
from hookrun.supervisor.downloads.tasks.sizes import paths_in

_MARK_BYTES: Final = 8
_AT_ONCE: Final = 100

_logger = logging.getLogger("hookrun.ingest")


class _File(NamedTuple):
    path: str
    size: int
    mark: bytes


class _Resting(NamedTuple):
    state: bytes
    since: float


class Arrivals:
    def __init__(self, folder: str, store: Store, clock: Clock) -> None:
        self._folder = folder
        self._store = store
        self._clock = clock
        # The entries that have something new, by name.
        self._resting: dict[str, _Resting] = {}
        # The folder's device and inode, when it last showed an entry that we know.
        self._identity: tuple[int, int] | None = None
        self._remarks: set[str] = set()

    def look(self, settle: float, spared: Collection[str]) -> bool:
        """Returns whether it made a report. An entry that is or holds one of `spared` is ours."""
        remarks: set[str] = set()
        try:
            return self._look(settle, spared, remarks)
        except OSError as error:
            self._resting = {}
            remarks.add(f"Waiting for the watched folder {self._folder} ({error.strerror}).")
            return False
        finally:
            for remark in sorted(remarks - self._remarks)[:10]:
                _logger.warning("%s", printable(remark))
            self._remarks = remarks

    def _look(self, settle: float, spared: Collection[str], remarks: set[str]) -> bool:
        root = os.path.realpath(self._folder)
        # Before the listing, or an entry that has just been moved away could pass for a new one.
        known = watched_entries(self._store.db, root)
        info, names = os.stat(root), set(os.listdir(root))
        self._forget_absent(root, known, names, (info.st_dev, info.st_ino))
        ours = [found.path for found in sight(spared).values()]
        unfinished = {os.path.splitext(name)[0] for name in names if is_partial_name(name)}
        earlier, self._resting, settled = self._resting, {}, {}
        for name in sorted(names - unfinished):
            path = os.path.join(root, name)
            if (
                _is_clutter(name)
                or is_partial_name(name)
                or any(is_within(it, path) for it in ours)
            ):
                continue
            try:
                files, state = _survey(root, name)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                remarks.add(f"{error.filename} cannot be read ({error.strerror}).")
                continue
            if not _unknown(files, known.get(name, b"")):
                continue
            now, before = self._clock.monotonic(), earlier.get(name)
            still = before is not None and before.state == state
            self._resting[name] = before if before and still else _Resting(state, now)
            if not still or now - self._resting[name].since < settle:
                continue
            if partial := next((file.path for file in files if is_partial_name(file.path)), None):
                remarks.add(f"{path} is held back, since {partial} is unfinished.")
            else:
                settled[name] = files
        return self._note(root, known, settled)

    def _note(self, root: str, known: dict[str, bytes], settled: dict[str, list[_File]]) -> bool:
        entries, reported = iter(settled.items()), False
        while batch := dict(islice(entries, _AT_ONCE)):
            reports = []
            for name, files in batch.items():
                outputs = Outputs(self._store.db, path := os.path.join(root, name))
                new = _unknown(files, known.get(name, b""))
                if not all(outputs.include(file.path, file.size) for file in new):
                    body = inbox.encode({"downloader": "watch", "path": path})
                    reports.append(NewReport(os.urandom(32), None, body))
            marks = {name: b"".join(file.mark for file in files) for name, files in batch.items()}
            importing = ImportReports(reports, unix_ms(self._clock))
            self._store.writer.write_blocking(NoteEntries(root, marks, importing))
            reported |= bool(reports)
        return reported

    def _forget_absent(
        self, root: str, known: Collection[str], names: set[str], identity: tuple[int, int]
    ) -> None:
        """A mount point without its volume is an empty folder too, and must cost no memory."""
        if not names.isdisjoint(known):
            self._identity = identity
        if identity == self._identity and (absent := [it for it in known if it not in names]):
            self._store.writer.write_blocking(ForgetEntries(root, absent))


def _survey(root: str, name: str) -> tuple[list[_File], bytes]:
    """The files that count, and a sign of them all: rsync fills a hidden file, for one."""
    files, marks = [], []
    for path, info in paths_in(os.path.join(root, name)):
        inner = path[len(root) :]
        sign = os.fsencode(f"{inner}\0{info.st_size}\0{info.st_mtime_ns}")
        mark = hashlib.blake2b(sign, digest_size=_MARK_BYTES).digest()
        # Windows gives a copy its whole size at once, and then only the ctime may show a write.
        marks.append(b"%b%d" % (mark, info.st_ctime_ns))
        if not any(map(_is_clutter, inner.split("/"))):
            files.append(_File(path, info.st_size, mark))
    return files, hashlib.sha256(b"".join(sorted(marks))).digest()


def _unknown(files: list[_File], known: bytes) -> list[_File]:
    marks = set(_marks_in(known))
    return [file for file in files if file.mark not in marks]


def _marks_in(joined: bytes) -> Iterator[bytes]:
    return (joined[at : at + _MARK_BYTES] for at in range(0, len(joined), _MARK_BYTES))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or is_system_name(name)

"""Moves reports from an inbox into the database. A file goes only once its row is on disk."""

import logging
import os
from typing import Final

from hookrun.journal import inbox
from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.folders import Folder
from hookrun.journal.store.reports import (
    ImportReports,
    NewReport,
    count_reports,
    is_imported,
    report_digest,
)
from hookrun.journal.store.store import Store
from hookrun.protocol.errors import shortages
from hookrun.protocol.text import printable
from hookrun.supervisor.clock import Clock, unix_ms

_BATCH: Final = 100
# With this many reports waiting or failed, those of a shared inbox are left where they are.
UNSETTLED_LIMIT: Final = 2_000

_logger = logging.getLogger("hookrun.ingest")


class Importer:
    def __init__(self, store: Store, effects: Effects, clock: Clock) -> None:
        self._store = store
        self._effects = effects
        self._clock = clock
        # By folder, so that a lasting problem is logged once and not at each look.
        self._problems: dict[str, set[str]] = {}

    def run(self, folder: str, shared_as: str | None = None) -> bool:
        """Import a batch, and return whether there may be more. Blocks, and follows no link."""
        problems: set[str] = set()
        try:
            with shortages(), Folder.open(folder) as held:
                return self._import(held, shared_as, problems)
        except OSError as error:
            # The home's own inbox is made by whoever needs it first.
            if shared_as or not isinstance(error, FileNotFoundError):
                problems.add(f"{folder} cannot be read ({error.strerror}).")
            return False
        finally:
            for problem in sorted(problems - self._problems.get(folder, set()))[:10]:
                _logger.warning("%s", printable(problem))
            self._problems[folder] = problems

    def _import(self, held: Folder, shared_as: str | None, problems: set[str]) -> bool:
        db, folder, names = self._store.db, held.path, inbox.waiting(held.fd)
        unsettled = names and count_reports(db, "waiting") + count_reports(db, "failed")
        if shared_as and unsettled and unsettled >= UNSETTLED_LIMIT:
            problems.add(f"{folder} is not being read: {UNSETTLED_LIMIT} reports are unsettled.")
            return False
        arrivals, read = [], []
        for name in names:
            try:
                with shortages():
                    body = inbox.read(held.fd, name)
            except OSError as error:
                problems.add(f"{folder}/{name} cannot be read ({error.strerror}).")
                continue
            read.append(name)
            digest = report_digest(folder, name, body)
            if not is_imported(db, digest):
                arrivals.append(
                    NewReport(digest, os.fsencode(shared_as) if shared_as else None, body)
                )
            if len(arrivals) == _BATCH:
                break
        if arrivals:
            self._store.writer.write_blocking(ImportReports(arrivals, unix_ms(self._clock)))
        for name in read:
            try:
                self._effects.unlink(name, dir_fd=held.fd)
            except OSError as error:
                problems.add(f"{folder}/{name} was imported, but stays ({error.strerror}).")
        return len(arrivals) == _BATCH

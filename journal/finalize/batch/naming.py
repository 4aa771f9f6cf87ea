"""Moves a batch's files between a private name and the public one beside it."""

import os
from collections.abc import Iterable, Mapping
from typing import get_args

from hookrun.journal.finalize import probe
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.disk import Disk
from hookrun.journal.finalize.errors import CANNOT_LINK, UNSUPPORTED, bad_name, refuses_name
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.transfer import scrap
from hookrun.protocol.finalize import InstallMethod


class Naming:
    """The plan's `method` is the weakest that one of its volumes needs. Each tries the best."""

    def __init__(self, disk: Disk, entry: OpenEntry, files: Files) -> None:
        self._disk = disk
        self._book = entry
        self._files = files
        # Somebody else took these first, though it may have been with a link to the same file.
        self._lost: set[str] = set()

    def choose_method(self, folders: Iterable[str]) -> None:
        """Refuses a volume that has none, while nothing has moved."""
        by_device = {os.fstat(self._files.folder(each).fd).st_dev: each for each in folders}
        methods = [
            probe.choose_method(self._disk, self._files.spot(self._probe_in(folder)), "file")
            for folder in by_device.values()
        ]
        weakest = max(methods, key=get_args(InstallMethod).index, default="noreplace")
        if weakest != self._book.plan.method:
            self._book.amend(method=weakest)

    def scrap_probes(self, folders: Iterable[str]) -> None:
        for path in map(self._probe_in, folders):
            if self._files.stat(path):
                scrap(self._disk.effects, self._files.spot(path))

    def hide(self, public: str, private: str) -> None:
        self._disk.rename(self._files.spot(public), self._files.spot(private))

    def publish(self, private: str, public: str) -> None:
        """Raises FileExistsError if the name is taken. `settle` completes the move."""
        try:
            self._publish(private, public)
        except FileExistsError:
            self._lost.add(public)
            raise
        except OSError as error:
            if refuses_name(error, self._files.spot(public).folder.fd) and self._files.stat(
                private
            ):
                raise bad_name(public) from None
            raise

    def settle(self, publics: Mapping[str, str]) -> None:
        """Ends the moves that take two calls. `publics` is by private name."""
        plan, files = self._book.plan, self._files
        if plan.method == "noreplace":
            return
        if plan.placeholder:
            private, public = plan.placeholder
            # With the private name gone, the move was made and the public one holds the file.
            if files.stat(private) and public not in self._lost:
                self._disk.remove_placeholder(files.spot(public), "file")
            files.sync([os.path.dirname(public)])
            self._book.amend(placeholder=None)
        second_names = [
            private
            for private, public in publics.items()
            if public not in self._lost and files.are_twins(private, public)
        ]
        files.sync(sorted(set(map(os.path.dirname, second_names))))
        for private in second_names:
            self._disk.unlink(files.spot(private))

    def _publish(self, private: str, public: str) -> None:
        origin, to, method = (
            self._files.spot(private),
            self._files.spot(public),
            self._book.plan.method,
        )
        try:
            self._disk.rename_noreplace(origin, to)
            return
        except OSError as error:
            if method == "noreplace" or error.errno not in UNSUPPORTED:
                raise
        try:
            self._disk.link(origin, to)
            return
        except OSError as error:
            if method == "link" or error.errno not in CANNOT_LINK:
                raise
        self._book.amend(placeholder=(private, public))
        self._disk.rename_over_placeholder(origin, to, "file")
        self._disk.sync_folder(to.folder)

    def _probe_in(self, folder: str) -> str:
        return os.path.join(folder, f".hookrun-{self._book.row.id}.probe")

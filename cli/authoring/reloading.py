"""Keeps a running home's plugin the same as its folder, for as long as the folder is sound."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Final

import watchfiles

from hookrun.cli.authoring.options import TrialOptions
from hookrun.cli.authoring.report import log_line, print_failure, print_trial
from hookrun.cli.output import print_line, say
from hookrun.cli.paging import every
from hookrun.supervisor import BlockingSupervisor, HookError, Plugin
from hookrun.supervisor.testing import install_for_development

_LOG_EVERY_MS: Final = 200


class Reloader:
    def __init__(
        self, host: BlockingSupervisor, folder: Path, entry: str | None, sample: TrialOptions
    ) -> None:
        self._host = host
        self._folder = folder
        self._entry = entry
        self._sample = sample
        self._running: Plugin | None = None
        self._is_behind = True
        self._last_logged = 0

    def run(self) -> None:
        """Until interrupted."""
        while True:
            with suppress(FileNotFoundError):
                self._follow()
            time.sleep(_LOG_EVERY_MS / 1000)

    def _follow(self) -> None:
        """Until the folder itself goes, as it does when a tool replaces it."""
        saves = watchfiles.watch(
            self._folder,
            watch_filter=self._matters,
            rust_timeout=_LOG_EVERY_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        # The first load waits for the watch to begin, so that no save can fall between the two.
        for turn, changes in enumerate(saves):
            if (watchfiles.Change.deleted, str(self._folder)) in changes:
                return
            if changes or turn == 0:
                self._reload()
            self._print_new_entries()

    def _matters(self, _: watchfiles.Change, path: str) -> bool:
        parts = Path(path).relative_to(self._folder).parts
        return not any(part == "node_modules" or part.startswith(".") for part in parts)

    def _reload(self) -> None:
        previous, plugins = self._running, self._host.plugins
        try:
            # An upgrade like any other: checked and loaded on trial, then through the barrier.
            plugin = install_for_development(self._host, self._folder, self._sample.deny)
        except HookError as error:
            print_failure(error, str(self._folder))
            say("The last good version is still running." if previous else "Waiting for a save.")
            self._is_behind = True
            return
        if previous and previous.digest == plugin.digest and not self._is_behind:
            return
        self._running, self._is_behind = plugin, False
        try:
            if previous and previous.id != plugin.id:
                plugins.uninstall(previous.id)
            plugins.configure(plugin.id, self._sample.config(plugin))
            say(f"{'Reloaded' if previous else 'Loaded'} {plugin.id} {plugin.version}.")
            if self._entry:
                print_trial(self._sample.run(str(self._folder), self._entry))
        except HookError as error:
            print_failure(error, str(self._folder))

    def _print_new_entries(self) -> None:
        for entry in every(self._host.logs.list, after=self._last_logged):
            self._last_logged = entry.id
            stack = entry.fields.pop("stack", "") if entry.source == "host" else ""
            print_line(f"{entry.level:<5} {log_line(entry)}")
            for frame in stack.splitlines():
                print_line(frame)

"""Which file a path given to `ffmpeg` means, and whether the plugin may have it.

The program never sees these paths. It inherits descriptors, and can open nothing else.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from io import FileIO
from typing import Final, Protocol, get_args

from hookrun.journal.finalize.folders import is_within
from hookrun.protocol.codes import FfmpegCode
from hookrun.protocol.dto import Hook
from hookrun.protocol.errors import HookError
from hookrun.protocol.sources import SourceRefused, target_within
from hookrun.protocol.text import well_formed
from hookrun.supervisor.downloads.files.fs_task import file_of, real_path
from hookrun.supervisor.downloads.files.staging import StagedOutput, StagedOutputs
from hookrun.supervisor.files import reading
from hookrun.supervisor.files.drafts import Draft
from hookrun.supervisor.files.private import PrivateFolder, check_path
from hookrun.supervisor.runtime.invocation import Invocation

# In a hook, a bare relative output is in the save folder, so the plugin's own needs a name.
STORAGE_PREFIX: Final = "storage:"


def open_input(
    invocation: Invocation, folder: PrivateFolder, path: str, *, probing: bool
) -> FileIO:
    """The artifact or a file in it, an output of this invocation, or a stored file. Blocks."""
    check_path(path)
    artifact = file_of(invocation)
    if artifact is None or path.startswith(STORAGE_PREFIX):
        return folder.open(path.removeprefix(STORAGE_PREFIX))
    # A guest sees U+FFFD for each byte of a name that is not UTF-8.
    named = well_formed(os.path.normpath(os.path.join(artifact.save_dir, path)))
    real = real_path(invocation)
    for spelling in map(well_formed, (real, artifact.path, _via(artifact.save_dir, real))):
        if is_within(named, spelling):
            return reading.open_file(real + named.removeprefix(spelling))
    for output in reversed(artifact.staging.made_by(invocation.id) if artifact.staging else []):
        if named in (output.wanted, well_formed(output.draft.path)):
            output.was_input |= not probing
            return reading.open_file(output.draft.path)
    return folder.open(path)


def _via(save_dir: str, real: str) -> str:
    """The same place, reached through the save folder's own name, which may be a link."""
    root = os.path.realpath(save_dir)
    return os.path.join(save_dir, os.path.relpath(real, root)) if is_within(real, root) else real


class Destination(Protocol):
    """Where one job's output goes. Every method blocks."""

    def room(self) -> int: ...

    def full(self) -> HookError: ...

    def draft(self, extension: str) -> AbstractContextManager[Draft]: ...

    def keep(self, draft: Draft) -> str:
        """Take the finished draft, and say where it now is."""


def destination(invocation: Invocation, folder: PrivateFolder, path: str) -> Destination:
    """Blocks."""
    check_path(path)
    has_save_folder = invocation.name in get_args(Hook)
    is_stored = folder.holds(path) if os.path.isabs(path) else not has_save_folder
    if is_stored or path.startswith(STORAGE_PREFIX):
        return _InStorage(folder, path.removeprefix(STORAGE_PREFIX), invocation.check_live)
    if (artifact := file_of(invocation)) and artifact.staging:
        with suppress(SourceRefused):
            wanted = well_formed(target_within(artifact.save_dir, path))
            return _InStaging(artifact.staging, wanted, invocation)
    raise HookError(
        FfmpegCode.DESTINATION_DISALLOWED,
        f"{path} cannot be written during {invocation.name}: an output goes in the plugin's "
        f"storage ({STORAGE_PREFIX}NAME) or, during beforeFinalize, in the save folder",
    )


@dataclass(frozen=True)
class _InStorage:
    folder: PrivateFolder
    path: str
    check_live: Callable[[], None]

    def room(self) -> int:
        return self.folder.room_for(self.path)

    def full(self) -> HookError:
        return self.folder.full()

    def draft(self, extension: str) -> AbstractContextManager[Draft]:
        return self.folder.draft()

    def keep(self, draft: Draft) -> str:
        return self.folder.adopt(draft, self.path, self.check_live)


@dataclass(frozen=True)
class _InStaging:
    staging: StagedOutputs
    wanted: str
    invocation: Invocation

    def room(self) -> int:
        return self.staging.room_for(self.invocation.id)

    def full(self) -> HookError:
        return self.staging.full()

    def draft(self, extension: str) -> AbstractContextManager[Draft]:
        return self.staging.drafts.new(extension)

    def keep(self, draft: Draft) -> str:
        self.invocation.check_live()
        plugin_id, size = self.invocation.plugin.id, draft.size()
        self.staging.keep(StagedOutput(plugin_id, self.invocation.id, self.wanted, draft, size))
        return draft.path

"""The folder that a drill works in, which may be in the midst of an operator's own files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from hookrun.cli.drills.outcome import CaseResult, Drill, DrillOptions
from hookrun.journal.store.folder import prepare_folder
from hookrun.protocol.codes import HostCode
from hookrun.protocol.errors import HookError

# Hidden, or a running hookrun that watches the folder would take it for a download.
_PREFIX: Final = ".hookrun-drill-"


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent)
    except OSError as error:
        raise HookError(
            HostCode.INVALID_ARGUMENT,
            f"No scratch folder can be made in {parent or 'the temporary folder'}"
            f" ({error.strerror}). Name a folder that you may write to with"
            f" {'--dir' if parent else 'TMPDIR'}.",
        ) from None
    with folder as path:
        yield Path(path).resolve()


def needs_a_home(drill: Drill) -> Drill:
    """A volume that may hold no home has broken no promise, so the drill is skipped there."""

    def run(options: DrillOptions) -> Iterator[CaseResult]:
        try:
            prepare_folder(options.scratch)
        except HookError:
            why = "a home cannot be on this volume, which is remote or open to every user"
            yield CaseResult(drill=options.drill, case="all", trials=0, summary=why)
        else:
            yield from drill(options)

    return run

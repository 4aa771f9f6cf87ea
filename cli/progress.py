"""A progress bar on stderr, drawn only for a person at a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The stage, the bytes so far, and how many there are in all if that is known.
Show = Callable[[str, int, int | None], None]


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Show]:
    """It pulses until told a total, and is gone when the block ends."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    row = bar.add_task(first_stage, total=None)

    def show(stage: str, done: int, total: int | None) -> None:
        if done < bar.tasks[0].completed:
            # Another pass or another mirror, whose speed is its own.
            bar.reset(row)
        bar.update(row, description=stage, completed=done, total=total)

    with bar:
        yield show

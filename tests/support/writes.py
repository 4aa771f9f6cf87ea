"""Operations and barriers for stopping the writer at a chosen moment."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass

from hookrun.journal.effects.seam import Effects


class Gate:
    """Stops the thread that calls it until the test opens it."""

    def __init__(self):
        self._reached = threading.Event()
        self._opened = threading.Event()

    def __call__(self, *_):
        self._reached.set()
        assert self._opened.wait(20), "the gate was never opened"

    def wait(self):
        assert self._reached.wait(20), "nothing reached the gate"

    async def reached(self):
        await asyncio.to_thread(self.wait)

    def open(self):
        self._opened.set()


class SteppedCommits(Effects):
    """Counts commits, and runs `before` and `after` around the next one."""

    def __init__(self):
        self.commits = 0
        self.before = self.after = None

    def commit(self, connection):
        before, after = self.before, self.after
        self.before = self.after = None
        if before:
            before(connection)
        super().commit(connection)
        self.commits += 1
        if after:
            after(connection)


@dataclass(frozen=True)
class Run:
    apply: Callable


@dataclass(frozen=True)
class Note:
    """Add a row to the `notes` table, and call `then` before returning."""

    text: str
    then: Callable = lambda db: None

    def apply(self, db):
        db.execute("INSERT INTO notes SELECT ?, count(*) FROM notes", [self.text])
        self.then(db)
        return self.text


CREATE_NOTES = Run(
    lambda db: db.execute("CREATE TABLE notes (text TEXT UNIQUE, place BIGINT)").fetchall()
)


def notes(db):
    return [text for (text,) in db.execute("SELECT text FROM notes ORDER BY place")]


def hold(writer):
    """Keep the writer busy, so that what is submitted next queues up as one batch."""
    gate = Gate()
    writer.submit(Run(gate))
    gate.wait()
    return gate


def raising(error):
    def fail(*_):
        raise error

    return fail

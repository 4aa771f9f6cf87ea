"""The steps of a task's timeline."""

from collections.abc import Sequence
from typing import Final

import msgspec
from msgspec import Struct

from hookrun.journal.writer.operation import Database, Operation
from hookrun.protocol.timeline import Step

# A task that is finalized again and again must not grow without end. Its first row always stays.
ATTEMPTS_KEPT: Final = 50


class SaveSteps(Struct, frozen=True):
    """Goes with a write of the task. Saving an attempt again replaces its steps."""

    task_id: str
    attempt: str
    steps: Sequence[Step]
    after: Operation[object] | None

    def apply(self, db: Database) -> None:
        if self.after:
            self.after.apply(db)
        if not self.steps:
            return
        db.execute(
            """INSERT INTO task_steps (task_id, attempt, steps) VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET steps = excluded.steps""",
            [self.task_id, self.attempt, msgspec.json.encode([s.to_dict() for s in self.steps])],
        )
        db.execute(
            """DELETE FROM task_steps WHERE task_id = :task AND position IN (
                   SELECT position FROM task_steps WHERE task_id = :task
                   ORDER BY position DESC LIMIT -1 OFFSET :kept
               ) AND position > (SELECT min(position) FROM task_steps WHERE task_id = :task)""",
            {"task": self.task_id, "kept": ATTEMPTS_KEPT},
        )


def list_steps(db: Database, task_id: str) -> list[Step]:
    rows = db.execute("SELECT steps FROM task_steps WHERE task_id = ? ORDER BY position", [task_id])
    return [step for (steps,) in rows for step in msgspec.json.decode(steps, type=list[Step])]

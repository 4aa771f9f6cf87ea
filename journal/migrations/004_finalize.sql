-- One row per attempt to put a task's bytes in place. Finished rows stay as the audit trail.
CREATE TABLE finalize_journal (
    position   INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    task_id    TEXT NOT NULL,
    state      TEXT NOT NULL CHECK (
        state IN ('open', 'quarantined', 'completed', 'rolled_back', 'resolved')
    ),
    phase      TEXT NOT NULL CHECK (
        phase IN (
            'prepared', 'target_staged', 'source_preserved', 'target_installed',
            'db_committed', 'source_retired', 'cleaned'
        )
    ),
    -- Apart from the plan, so that the bytes can be found even if the plan is damaged.
    source     BLOB NOT NULL,
    target     BLOB NOT NULL,
    plan       TEXT NOT NULL,  -- JSON
    problem    TEXT,
    recovered  INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    task       TEXT,           -- JSON: the task to commit, dropped when the row finishes
    CHECK ((state = 'completed') = (phase = 'cleaned'))
);
CREATE INDEX finalize_by_task ON finalize_journal (task_id);
CREATE UNIQUE INDEX finalize_unfinished ON finalize_journal (task_id)
    WHERE state IN ('open', 'quarantined');

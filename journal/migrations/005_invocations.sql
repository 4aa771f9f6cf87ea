-- One row per hook or command call: written when it starts, and again when it ends.
CREATE TABLE invocations (
    seq           INTEGER PRIMARY KEY,
    id            TEXT NOT NULL UNIQUE,
    plugin_id     TEXT NOT NULL,
    version       TEXT NOT NULL,
    entry         TEXT NOT NULL,
    role          TEXT,
    task_id       TEXT,
    caller        TEXT,
    depth         INTEGER NOT NULL,
    started_at    INTEGER NOT NULL,
    outcome       TEXT NOT NULL,
    error_code    TEXT,
    queue_ms      REAL NOT NULL,
    activation_ms REAL NOT NULL,
    run_ms        REAL NOT NULL,
    duration_ms   REAL NOT NULL,
    patches       INTEGER NOT NULL,
    metadata_ops  INTEGER NOT NULL,
    args_bytes    INTEGER NOT NULL,
    result_bytes  INTEGER NOT NULL
) STRICT;

CREATE INDEX invocations_by_task ON invocations (task_id) WHERE task_id IS NOT NULL;
CREATE INDEX invocations_running ON invocations (seq) WHERE outcome = 'running';

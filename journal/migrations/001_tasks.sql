-- Times are Unix milliseconds. Paths and names are BLOBs, because they need not be UTF-8.
CREATE TABLE tasks (
    position    INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    status      TEXT NOT NULL CHECK (status IN ('queued', 'finalizing', 'completed', 'error')),
    type        TEXT NOT NULL,
    kind        TEXT NOT NULL,
    category    TEXT,
    info_hash   TEXT,
    mode        TEXT NOT NULL,
    source_url  TEXT NOT NULL,
    uris        TEXT NOT NULL,  -- JSON
    headers     TEXT NOT NULL,  -- JSON
    proxy       TEXT,
    connections INTEGER,
    created_by  TEXT NOT NULL,
    save_dir    BLOB NOT NULL,
    filename    BLOB,
    file_path   BLOB,
    files       BLOB NOT NULL,  -- each path ends in a NUL
    total_bytes INTEGER NOT NULL,
    file_count  INTEGER NOT NULL,
    warnings    TEXT NOT NULL,  -- JSON
    error       TEXT,           -- JSON
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    finished_at INTEGER
);
CREATE INDEX tasks_by_status ON tasks (status, position);
CREATE INDEX tasks_by_finish ON tasks (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE task_metadata (
    task_id   TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    plugin_id TEXT NOT NULL,
    entries   TEXT NOT NULL,  -- JSON
    PRIMARY KEY (task_id, plugin_id)
);

-- What each plugin did to a task, or why it was not asked. An attempt is one call on the task.
CREATE TABLE task_steps (
    position INTEGER PRIMARY KEY,
    task_id  TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    attempt  TEXT NOT NULL,
    steps    BLOB NOT NULL,  -- JSON
    UNIQUE (task_id, attempt)
);

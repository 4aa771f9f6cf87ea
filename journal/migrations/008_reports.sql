-- What downloaders have reported: a row for each file that was imported from an inbox.
CREATE TABLE reports (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    digest       BLOB NOT NULL UNIQUE,  -- of the file's path and bytes, so that importing can repeat
    shared_inbox BLOB,
    body         BLOB NOT NULL,
    received_at  INTEGER NOT NULL,
    state        TEXT NOT NULL DEFAULT 'waiting'
                 CHECK (state IN ('waiting', 'done', 'duplicate', 'ignored', 'failed')),
    attempts     INTEGER NOT NULL DEFAULT 0,
    due_at       INTEGER CHECK ((due_at IS NOT NULL) = (state = 'waiting')),
    reason       TEXT,  -- JSON
    task_id      TEXT,
    -- These four let a later report be recognised as a repeat of the one that made the task.
    event        TEXT,
    key          TEXT,
    path         BLOB,
    stamp        TEXT
) STRICT;

CREATE INDEX reports_by_state ON reports (state, id);
CREATE INDEX reports_by_task ON reports (task_id) WHERE task_id IS NOT NULL;
CREATE INDEX reports_by_key ON reports (key) WHERE key IS NOT NULL;
CREATE INDEX reports_by_path ON reports (path) WHERE path IS NOT NULL;

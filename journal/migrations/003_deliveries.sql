-- Something that plugins must hear of: a task ended, or the application queued a command.
-- No foreign key leads to tasks: removing a task keeps what is owed for it.
CREATE TABLE occurrences (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Ids serve as idempotency keys elsewhere, so they must differ between homes.
    nonce TEXT NOT NULL,
    id TEXT GENERATED ALWAYS AS (printf('%010d-%s', seq, nonce)),
    kind TEXT NOT NULL CHECK (kind IN ('completed', 'error', 'command')),
    occurred_at INTEGER NOT NULL,
    task_id TEXT,
    file_path BLOB,
    error BLOB,
    command_id TEXT,
    key TEXT,
    -- The task's snapshot, or the command's arguments until it has run. Replay starts from it.
    body BLOB,
    CHECK ((kind = 'command') = (command_id IS NOT NULL)),
    CHECK ((kind = 'command') = (task_id IS NULL))
) STRICT;
CREATE UNIQUE INDEX occurrences_by_key ON occurrences (command_id, key) WHERE key IS NOT NULL;
CREATE INDEX occurrences_by_task ON occurrences (task_id) WHERE task_id IS NOT NULL;
CREATE INDEX occurrences_by_time ON occurrences (occurred_at) WHERE task_id IS NOT NULL;

-- A row is active until `finished_at` is set, and a receipt from then on.
CREATE TABLE deliveries (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    occurrence INTEGER NOT NULL REFERENCES occurrences (seq),
    hook TEXT NOT NULL CHECK (hook IN ('afterComplete', 'onError', 'command')),
    plugin_id TEXT NOT NULL,
    version TEXT NOT NULL,
    digest TEXT NOT NULL,
    created_generation INTEGER NOT NULL,
    -- Permission names, separated by spaces: those it cannot run without, and all it then held.
    required TEXT NOT NULL,
    permissions TEXT NOT NULL,
    -- Not IN: for a list this long, SQLite builds a temporary table at every update.
    status TEXT NOT NULL CHECK (
        status = 'pending' OR status = 'delivering' OR status = 'delivered' OR status = 'dead_letter'
    ),
    reason TEXT,
    attempts INTEGER NOT NULL DEFAULT 0,
    -- The age limit counts from here. A replay resets it.
    admitted_at INTEGER NOT NULL,
    next_attempt_at INTEGER,
    lease TEXT,
    lease_expires_at INTEGER,
    finished_at INTEGER,
    -- Where its latest outcome lies in commit order, for watchers.
    outcome INTEGER,
    replayed_as TEXT,
    error_code TEXT,
    error_message TEXT,
    -- The size of the command arguments that its occurrence keeps for it.
    kept_bytes INTEGER NOT NULL DEFAULT 0,
    -- Last, so that reading the other columns never walks its overflow pages.
    payload BLOB,
    active INTEGER GENERATED ALWAYS AS (finished_at IS NULL),
    bytes INTEGER GENERATED ALWAYS AS (
        512 + coalesce(length(payload), length(CAST(error_code || error_message AS BLOB)), 0)
    ),
    UNIQUE (occurrence, hook, plugin_id, version, digest),
    CHECK ((finished_at IS NULL) = (status = 'pending' OR status = 'delivering')),
    CHECK ((finished_at IS NULL) = (payload IS NOT NULL)),
    CHECK ((finished_at IS NULL) = (next_attempt_at IS NOT NULL)),
    CHECK ((status = 'delivering') = (lease IS NOT NULL)),
    CHECK ((status = 'delivering') = (lease_expires_at IS NOT NULL)),
    CHECK ((status = 'dead_letter') = (reason IS NOT NULL))
) STRICT;
CREATE INDEX deliveries_due ON deliveries (plugin_id, next_attempt_at) WHERE status = 'pending';
CREATE INDEX deliveries_leased ON deliveries (plugin_id) WHERE lease IS NOT NULL;
CREATE INDEX deliveries_by_age ON deliveries (admitted_at) WHERE finished_at IS NULL;
CREATE INDEX deliveries_receipts ON deliveries (plugin_id, finished_at)
    WHERE finished_at IS NOT NULL;
CREATE INDEX deliveries_by_outcome ON deliveries (outcome) WHERE outcome IS NOT NULL;

-- The last number given to `deliveries.outcome`.
CREATE TABLE delivery_outcomes (latest INTEGER NOT NULL) STRICT;
INSERT INTO delivery_outcomes VALUES (0);

-- What each plugin's active rows and receipts use of the quotas. Triggers keep it.
CREATE TABLE delivery_ledger (
    plugin_id TEXT NOT NULL,
    active INTEGER NOT NULL,
    row_count INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    kept_bytes INTEGER NOT NULL,
    PRIMARY KEY (plugin_id, active)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER deliveries_charge AFTER INSERT ON deliveries BEGIN
    INSERT INTO delivery_ledger VALUES (NEW.plugin_id, NEW.active, 1, NEW.bytes, NEW.kept_bytes)
    ON CONFLICT DO UPDATE SET row_count = row_count + 1, bytes = bytes + excluded.bytes,
        kept_bytes = kept_bytes + excluded.kept_bytes;
END;

CREATE TRIGGER deliveries_recharge AFTER UPDATE OF payload, kept_bytes ON deliveries BEGIN
    UPDATE delivery_ledger SET row_count = row_count - 1, bytes = bytes - OLD.bytes,
        kept_bytes = kept_bytes - OLD.kept_bytes
    WHERE plugin_id = OLD.plugin_id AND active = OLD.active;
    INSERT INTO delivery_ledger VALUES (NEW.plugin_id, NEW.active, 1, NEW.bytes, NEW.kept_bytes)
    ON CONFLICT DO UPDATE SET row_count = row_count + 1, bytes = bytes + excluded.bytes,
        kept_bytes = kept_bytes + excluded.kept_bytes;
    UPDATE occurrences SET body = NULL
    WHERE NEW.hook = 'command' AND NEW.status = 'delivered' AND seq = NEW.occurrence;
END;

CREATE TRIGGER deliveries_refund AFTER DELETE ON deliveries BEGIN
    UPDATE delivery_ledger SET row_count = row_count - 1, bytes = bytes - OLD.bytes,
        kept_bytes = kept_bytes - OLD.kept_bytes
    WHERE plugin_id = OLD.plugin_id AND active = OLD.active;
    -- A queued command, and with it its key, lasts as long as its receipts.
    DELETE FROM occurrences WHERE OLD.hook = 'command' AND seq = OLD.occurrence
        AND NOT EXISTS (SELECT 1 FROM deliveries WHERE occurrence = OLD.occurrence);
END;

-- What is left of pruned receipts. Plugin '' stands for all that found the table full.
CREATE TABLE delivery_totals (
    plugin_id TEXT PRIMARY KEY,
    delivered INTEGER NOT NULL,
    dead_lettered INTEGER NOT NULL,
    attempts INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Candidates that a quota refused. A roll-up has '' for `hook` and `day`; the overflow roll-up
-- has it for `plugin_id` too.
CREATE TABLE delivery_tombstones (
    plugin_id TEXT NOT NULL,
    reason TEXT NOT NULL,
    day TEXT NOT NULL,
    hook TEXT NOT NULL,
    count INTEGER NOT NULL,
    first_occurrence_id TEXT NOT NULL,
    last_occurrence_id TEXT NOT NULL,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    PRIMARY KEY (plugin_id, reason, day, hook)
) STRICT, WITHOUT ROWID;

CREATE TABLE delivery_breakers (
    plugin_id TEXT PRIMARY KEY,
    -- A JSON array of the times of recent failures.
    failures TEXT NOT NULL,
    paused_until INTEGER
) STRICT, WITHOUT ROWID;

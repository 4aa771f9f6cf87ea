-- Tenants, and an application's own events. From here on each `plugin_id` column holds a plugin's
-- key, which starts with its tenant's prefix. The default tenant's prefix is ''.
CREATE TABLE tenants (
    prefix TEXT PRIMARY KEY,
    -- UTF-8, kept as bytes so that a NUL is a character like any other.
    name BLOB UNIQUE CHECK ((prefix = '') = (name IS NULL)),
    limits TEXT NOT NULL DEFAULT '{}',
    created_at INTEGER NOT NULL,
    -- Its removal has begun, and a restart finishes it.
    removing INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX tenants_removing ON tenants (prefix) WHERE removing;

-- It outlives an uninstall, which must not wipe a bill.
CREATE TABLE plugin_usage (
    plugin_id TEXT PRIMARY KEY,
    calls INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    cpu_seconds REAL NOT NULL
) STRICT, WITHOUT ROWID;

-- Tenants share a package's files, which go when no row names their digest any more.
ALTER TABLE plugins ADD COLUMN package TEXT;
UPDATE plugins SET package = json_extract(lock, '$.digest') WHERE json_valid(lock);
CREATE INDEX plugins_by_package ON plugins (package);
CREATE INDEX plugins_quarantined ON plugins (id) WHERE quarantine_reason IS NOT NULL;

-- Packages that a plugin may have left on disk: written before the files, deleted after them.
CREATE TABLE plugin_leftovers (
    plugin_id TEXT NOT NULL,
    package TEXT NOT NULL,
    PRIMARY KEY (plugin_id, package)
) STRICT, WITHOUT ROWID;

-- SQLite cannot change a CHECK, so four tables are made anew. None is renamed, since the text that
-- this leaves in the schema differs between versions of SQLite.
CREATE TABLE old_installations AS SELECT * FROM installations;
CREATE TABLE old_removals AS SELECT * FROM plugin_removals;
CREATE TABLE old_occurrences AS SELECT * FROM occurrences;
CREATE TABLE old_deliveries AS SELECT * FROM deliveries;
CREATE TABLE old_sequence AS SELECT * FROM sqlite_sequence WHERE name = 'occurrences';
DROP TABLE installations;
DROP TABLE plugin_removals;
DROP TABLE deliveries;
DROP TABLE delivery_ledger;
DROP TABLE occurrences;

-- The head: each plugin's latest installation. A new one replaces it only once it has settled.
CREATE TABLE installations (
    -- It names folders.
    plugin_id TEXT PRIMARY KEY CHECK (
        plugin_id GLOB '[a-z0-9]*' AND plugin_id NOT GLOB '*/*'
        OR plugin_id GLOB '~*/[a-z0-9]*' AND plugin_id NOT GLOB '*/*/*'
    ),
    id TEXT NOT NULL,
    version TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'staged', 'activating', 'active', 'failed')),
    mutation_id TEXT NOT NULL,
    lock TEXT NOT NULL,
    lock_digest TEXT NOT NULL,
    -- The digest of the staged tree.
    staged TEXT CHECK (staged IS NOT NULL OR state IN ('queued', 'failed')),
    updated_at INTEGER NOT NULL,
    package TEXT
) STRICT;
CREATE INDEX installations_unfinished ON installations (plugin_id, id)
    WHERE state IN ('queued', 'staged', 'activating');

-- Plugins that are uninstalled, but whose files may not be erased yet.
CREATE TABLE plugin_removals (
    -- It names folders to delete.
    plugin_id TEXT PRIMARY KEY CHECK (
        plugin_id GLOB '[a-z0-9]*' AND plugin_id NOT GLOB '*/*'
        OR plugin_id GLOB '~*/[a-z0-9]*' AND plugin_id NOT GLOB '*/*/*'
    )
) STRICT, WITHOUT ROWID;

-- Something that plugins must hear of: a task ended, or the application queued a command or emitted
-- an event. No foreign key leads to tasks: removing a task keeps what is owed for it.
CREATE TABLE occurrences (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Ids serve as idempotency keys elsewhere, so they must differ between homes.
    nonce TEXT NOT NULL,
    id TEXT GENERATED ALWAYS AS (printf('%010d-%s', seq, nonce)),
    tenant TEXT NOT NULL DEFAULT '',
    kind TEXT NOT NULL CHECK (
        kind = 'completed' OR kind = 'error' OR kind = 'command' OR kind = 'event'
    ),
    occurred_at INTEGER NOT NULL,
    task_id TEXT,
    file_path BLOB,
    error BLOB,
    command_id TEXT,
    event TEXT,
    key TEXT,
    -- The task's snapshot. Or the command's arguments, or the event, until it has been delivered.
    body BLOB,
    CHECK ((kind = 'command') = (command_id IS NOT NULL)),
    CHECK ((kind = 'event') = (event IS NOT NULL)),
    CHECK ((kind = 'command' OR kind = 'event') = (task_id IS NULL))
) STRICT;
CREATE UNIQUE INDEX commands_by_key ON occurrences (tenant, command_id, key)
    WHERE command_id IS NOT NULL AND key IS NOT NULL;
CREATE UNIQUE INDEX events_by_key ON occurrences (tenant, event, key)
    WHERE event IS NOT NULL AND key IS NOT NULL;
CREATE INDEX events_by_time ON occurrences (occurred_at)
    WHERE event IS NOT NULL AND key IS NOT NULL;
CREATE INDEX occurrences_by_task ON occurrences (task_id) WHERE task_id IS NOT NULL;
CREATE INDEX occurrences_by_time ON occurrences (occurred_at) WHERE task_id IS NOT NULL;

-- A row is active until `finished_at` is set, and a receipt from then on.
CREATE TABLE deliveries (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    occurrence INTEGER NOT NULL REFERENCES occurrences (seq),
    tenant TEXT NOT NULL DEFAULT '',
    hook TEXT NOT NULL,
    -- An application's event. It is owed to the plugin, and not to one version of it.
    emitted INTEGER NOT NULL DEFAULT 0,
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
    -- How long its first attempt was put off.
    delay_ms INTEGER NOT NULL DEFAULT 0,
    -- When it first fell due. The age limit counts from here, and a replay resets it.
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
    -- The size of the command arguments, or of the event, that its occurrence keeps for it.
    kept_bytes INTEGER NOT NULL DEFAULT 0,
    -- Last, so that reading the other columns never walks its overflow pages. An event's is empty.
    payload BLOB,
    active INTEGER GENERATED ALWAYS AS (finished_at IS NULL),
    bytes INTEGER GENERATED ALWAYS AS (
        512 + coalesce(length(payload), length(CAST(error_code || error_message AS BLOB)), 0)
    ),
    -- The quota that it counts toward.
    pool TEXT GENERATED ALWAYS AS (CASE
        WHEN NOT emitted THEN iif(finished_at IS NULL, 'active', 'receipts')
        WHEN finished_at IS NULL THEN 'events'
        ELSE iif(status = 'delivered', 'event_receipts', 'dead_events')
    END),
    UNIQUE (occurrence, hook, plugin_id, version, digest),
    CHECK ((finished_at IS NULL) = (status = 'pending' OR status = 'delivering')),
    CHECK ((finished_at IS NULL) = (payload IS NOT NULL)),
    CHECK ((finished_at IS NULL) = (next_attempt_at IS NOT NULL)),
    CHECK ((status = 'delivering') = (lease IS NOT NULL)),
    CHECK ((status = 'delivering') = (lease_expires_at IS NOT NULL)),
    CHECK ((status = 'dead_letter') = (reason IS NOT NULL))
) STRICT;
CREATE INDEX deliveries_of_tenant ON deliveries (tenant, id);
CREATE INDEX deliveries_due ON deliveries (plugin_id, next_attempt_at) WHERE status = 'pending';
CREATE INDEX deliveries_leased ON deliveries (plugin_id) WHERE lease IS NOT NULL;
CREATE INDEX deliveries_by_age ON deliveries (admitted_at) WHERE finished_at IS NULL;
CREATE INDEX deliveries_receipts ON deliveries (plugin_id, pool, finished_at)
    WHERE finished_at IS NOT NULL;
CREATE INDEX deliveries_by_outcome ON deliveries (outcome) WHERE outcome IS NOT NULL;

-- What each plugin uses of its tenant's quotas. Triggers keep it.
CREATE TABLE delivery_ledger (
    tenant TEXT NOT NULL,
    pool TEXT NOT NULL,
    plugin_id TEXT NOT NULL,
    row_count INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    kept_bytes INTEGER NOT NULL,
    PRIMARY KEY (tenant, pool, plugin_id)
) STRICT, WITHOUT ROWID;

-- Each plugin that may have something to deliver, and a time before which it has not. Triggers
-- bring that forward, and a claim that finds nothing puts it off, so a claim skips idle plugins.
CREATE TABLE delivery_queues (
    plugin_id TEXT PRIMARY KEY,
    due INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX delivery_queues_by_due ON delivery_queues (due);

CREATE TRIGGER deliveries_charge AFTER INSERT ON deliveries BEGIN
    INSERT INTO delivery_ledger
    VALUES (NEW.tenant, NEW.pool, NEW.plugin_id, 1, NEW.bytes, NEW.kept_bytes)
    ON CONFLICT DO UPDATE SET row_count = row_count + 1, bytes = bytes + excluded.bytes,
        kept_bytes = kept_bytes + excluded.kept_bytes;
    INSERT INTO delivery_queues SELECT NEW.plugin_id, NEW.next_attempt_at WHERE NEW.active
    ON CONFLICT DO UPDATE SET due = excluded.due WHERE excluded.due < due;
END;

CREATE TRIGGER deliveries_requeue AFTER UPDATE OF status, next_attempt_at ON deliveries
WHEN NEW.status = 'pending' BEGIN
    INSERT INTO delivery_queues VALUES (NEW.plugin_id, NEW.next_attempt_at)
    ON CONFLICT DO UPDATE SET due = excluded.due WHERE excluded.due < due;
END;

CREATE TRIGGER delivery_breakers_close AFTER DELETE ON delivery_breakers BEGIN
    UPDATE delivery_queues SET due = 0 WHERE plugin_id = OLD.plugin_id;
END;

CREATE TRIGGER delivery_breakers_shorten AFTER UPDATE ON delivery_breakers BEGIN
    UPDATE delivery_queues SET due = 0 WHERE plugin_id = OLD.plugin_id;
END;

CREATE TRIGGER deliveries_recharge AFTER UPDATE OF payload, kept_bytes ON deliveries BEGIN
    UPDATE delivery_ledger SET row_count = row_count - 1, bytes = bytes - OLD.bytes,
        kept_bytes = kept_bytes - OLD.kept_bytes
    WHERE tenant = OLD.tenant AND pool = OLD.pool AND plugin_id = OLD.plugin_id;
    INSERT INTO delivery_ledger
    VALUES (NEW.tenant, NEW.pool, NEW.plugin_id, 1, NEW.bytes, NEW.kept_bytes)
    ON CONFLICT DO UPDATE SET row_count = row_count + 1, bytes = bytes + excluded.bytes,
        kept_bytes = kept_bytes + excluded.kept_bytes;
    UPDATE occurrences SET body = NULL
    WHERE OLD.kept_bytes AND NEW.status = 'delivered' AND seq = NEW.occurrence
        AND NOT EXISTS (SELECT 1 FROM deliveries WHERE occurrence = NEW.occurrence AND kept_bytes);
END;

CREATE TRIGGER deliveries_refund AFTER DELETE ON deliveries BEGIN
    UPDATE delivery_ledger SET row_count = row_count - 1, bytes = bytes - OLD.bytes,
        kept_bytes = kept_bytes - OLD.kept_bytes
    WHERE tenant = OLD.tenant AND pool = OLD.pool AND plugin_id = OLD.plugin_id;
    -- A queued command lasts as long as its receipts, and so does an event that has no key.
    DELETE FROM occurrences
    WHERE seq = OLD.occurrence AND (kind = 'command' OR kind = 'event' AND key IS NULL)
        AND NOT EXISTS (SELECT 1 FROM deliveries WHERE occurrence = OLD.occurrence);
    UPDATE occurrences SET body = NULL
    WHERE OLD.emitted AND OLD.kept_bytes AND seq = OLD.occurrence
        AND NOT EXISTS (SELECT 1 FROM deliveries WHERE occurrence = OLD.occurrence AND kept_bytes);
END;

INSERT INTO installations
SELECT *, iif(json_valid(lock), json_extract(lock, '$.digest'), NULL) FROM old_installations;
INSERT INTO plugin_removals SELECT * FROM old_removals;
INSERT INTO sqlite_sequence SELECT * FROM old_sequence;
INSERT INTO occurrences (
    seq, nonce, kind, occurred_at, task_id, file_path, error, command_id, key, body)
SELECT seq, nonce, kind, occurred_at, task_id, file_path, error, command_id, key, body
FROM old_occurrences;
INSERT INTO deliveries (
    seq, id, occurrence, hook, plugin_id, version, digest, created_generation, required,
    permissions, status, reason, attempts, admitted_at, next_attempt_at, lease, lease_expires_at,
    finished_at, outcome, replayed_as, error_code, error_message, kept_bytes, payload)
SELECT seq, id, occurrence, hook, plugin_id, version, digest, created_generation, required,
    permissions, status, reason, attempts, admitted_at, next_attempt_at, lease, lease_expires_at,
    finished_at, outcome, replayed_as, error_code, error_message, kept_bytes, payload
FROM old_deliveries;
DROP TABLE old_installations;
DROP TABLE old_removals;
DROP TABLE old_occurrences;
DROP TABLE old_deliveries;
DROP TABLE old_sequence;

-- What a cluster needs, so that both databases have the same tables. Here the new tables stay
-- empty, and the one node's id is ''.

-- A node's id is its home's. It is live until `expires_at`, by the database's clock.
CREATE TABLE nodes (
    id         TEXT PRIMARY KEY,
    -- New at each start, so that a copy of the home cannot pass for it.
    run        TEXT NOT NULL,
    host       TEXT NOT NULL,
    pid        INTEGER NOT NULL,
    version    TEXT NOT NULL,
    -- JSON: the names of the events that its application declares.
    events     TEXT NOT NULL,
    -- Every change up to this one is in force on it.
    revision   INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    seen_at    INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE VIEW live_nodes AS SELECT * FROM nodes;

-- Each tenant's latest change.
CREATE TABLE revisions (
    tenant   TEXT PRIMARY KEY,
    revision INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX revisions_in_order ON revisions (revision);

CREATE TABLE archives (
    digest  TEXT PRIMARY KEY,
    archive BLOB NOT NULL
) STRICT;

-- The home that has the files which a row is about.
ALTER TABLE tasks ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE finalize_journal ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE reports ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE occurrences ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN home TEXT NOT NULL DEFAULT '';

-- The node that took the latest lease, made the call, or is installing.
ALTER TABLE deliveries ADD COLUMN node TEXT NOT NULL DEFAULT '';
ALTER TABLE invocations ADD COLUMN node TEXT NOT NULL DEFAULT '';
ALTER TABLE installations ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE installations ADD COLUMN deadline INTEGER NOT NULL DEFAULT 0;

-- Outcomes are in commit order within a tenant.
DROP INDEX deliveries_by_outcome;
CREATE INDEX deliveries_by_outcome ON deliveries (tenant, outcome) WHERE outcome IS NOT NULL;
DROP INDEX deliveries_leased;
CREATE INDEX deliveries_leased ON deliveries (plugin_id, node) WHERE lease IS NOT NULL;

-- Not every server's bytes are UTF-8.
UPDATE OR REPLACE cookies SET name = CAST(name AS BLOB), value = CAST(value AS BLOB);

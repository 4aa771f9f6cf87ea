-- Calls by the hour. A row is used again a week later, so nothing needs pruning. `subject` is a
-- plugin's key, or starts with '*' for the sum of all.
CREATE TABLE activity (
    subject  TEXT NOT NULL,
    slot     INTEGER NOT NULL,
    hour     INTEGER NOT NULL,
    calls    INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    PRIMARY KEY (subject, slot)
) STRICT, WITHOUT ROWID;

-- To list and count dead letters without reading what was delivered.
CREATE INDEX deliveries_dead ON deliveries (tenant, id) WHERE status = 'dead_letter';
CREATE INDEX deliveries_dead_receipts ON deliveries (plugin_id)
    WHERE status = 'dead_letter' AND NOT emitted AND replayed_as IS NULL;

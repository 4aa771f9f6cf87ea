-- Each plugin's key-value store. Keys and values are UTF-8, kept as bytes so that `length` counts
-- bytes and a NUL is a character like any other.
CREATE TABLE plugin_storage (
    plugin_id TEXT NOT NULL REFERENCES plugins(id) ON DELETE CASCADE,
    key       BLOB NOT NULL,
    version   INTEGER NOT NULL CHECK (version > 0),
    value     BLOB NOT NULL,
    PRIMARY KEY (plugin_id, key)
);

-- Running totals of that table, so that a write costs the same however full the store is.
CREATE TABLE plugin_storage_usage (
    plugin_id   TEXT PRIMARY KEY REFERENCES plugins(id) ON DELETE CASCADE,
    keys        INTEGER NOT NULL CHECK (keys >= 0),
    key_bytes   INTEGER NOT NULL CHECK (key_bytes >= 0),
    value_bytes INTEGER NOT NULL CHECK (value_bytes >= 0)
) WITHOUT ROWID;

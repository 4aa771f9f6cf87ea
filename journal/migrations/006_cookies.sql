-- Each plugin's cookie jar.
CREATE TABLE cookies (
    plugin_id  TEXT NOT NULL REFERENCES plugins(id) ON DELETE CASCADE,
    domain     TEXT NOT NULL,
    path       TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    host_only  INTEGER NOT NULL CHECK (host_only IN (0, 1)),
    secure     INTEGER NOT NULL CHECK (secure IN (0, 1)),
    expires_at INTEGER,
    -- Grows with each write to the jar. A full jar gives up its lowest first.
    serial     INTEGER NOT NULL,
    PRIMARY KEY (plugin_id, domain, path, name)
) WITHOUT ROWID;

-- One row for each installed plugin. Tables of plugin data cascade from it, so an upgrade updates
-- the row in place and only an uninstall deletes it.
CREATE TABLE plugins (
    id TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    bundle_digest TEXT NOT NULL,
    -- The lock of the active installation, as JSON.
    lock TEXT NOT NULL,
    generation INTEGER NOT NULL,
    -- A JSON list of the permissions in force, required and optional.
    granted TEXT NOT NULL,
    enabled INTEGER NOT NULL DEFAULT 1 CHECK (enabled IN (0, 1)),
    quarantine_reason TEXT,
    installed_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;

-- Outlives every plugin, so that a reinstalled id never repeats a generation.
CREATE TABLE plugin_generation (last INTEGER NOT NULL) STRICT;
INSERT INTO plugin_generation VALUES (0);

CREATE TABLE plugin_config (
    plugin_id TEXT NOT NULL REFERENCES plugins(id) ON DELETE CASCADE,
    key TEXT NOT NULL,
    -- JSON, or ciphertext when sealed.
    value TEXT NOT NULL,
    sealed INTEGER NOT NULL CHECK (sealed IN (0, 1)),
    PRIMARY KEY (plugin_id, key)
) STRICT, WITHOUT ROWID;

-- The head: each plugin's latest installation. A new one replaces it only once it has settled.
CREATE TABLE installations (
    plugin_id TEXT PRIMARY KEY CHECK (plugin_id GLOB '[a-z0-9]*' AND plugin_id NOT GLOB '*/*'),
    id TEXT NOT NULL,
    version TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'staged', 'activating', 'active', 'failed')),
    mutation_id TEXT NOT NULL,
    lock TEXT NOT NULL,
    lock_digest TEXT NOT NULL,
    -- The digest of the staged tree.
    staged TEXT CHECK (staged IS NOT NULL OR state IN ('queued', 'failed')),
    updated_at INTEGER NOT NULL
) STRICT;

-- Plugins that are uninstalled, but whose files may not be erased yet.
CREATE TABLE plugin_removals (
    -- It names folders to delete.
    plugin_id TEXT PRIMARY KEY CHECK (plugin_id GLOB '[a-z0-9]*' AND plugin_id NOT GLOB '*/*')
) STRICT, WITHOUT ROWID;

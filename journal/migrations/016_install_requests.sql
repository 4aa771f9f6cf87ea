-- Approved installs whose packages are still in their registries. Only the recovery job fetches
-- them. A row stays until its plugin is installed or uninstalled, or the install is abandoned.
CREATE TABLE install_requests (
    plugin_id TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    request TEXT NOT NULL,
    queued_at INTEGER NOT NULL
) STRICT;

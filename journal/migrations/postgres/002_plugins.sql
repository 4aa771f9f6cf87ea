-- SQLite's migrations explain the tables that both have. Text sorts by its bytes, as the ranges of
-- keys rely on.

-- The cluster.

CREATE FUNCTION now_ms() RETURNS BIGINT
LANGUAGE sql STABLE AS 'SELECT (extract(epoch FROM statement_timestamp()) * 1000)::BIGINT';

CREATE TABLE nodes (
    id TEXT COLLATE "C" PRIMARY KEY,
    run TEXT COLLATE "C" NOT NULL,
    host TEXT COLLATE "C" NOT NULL,
    pid BIGINT NOT NULL,
    version TEXT COLLATE "C" NOT NULL,
    events TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE VIEW live_nodes AS SELECT * FROM nodes WHERE expires_at > now_ms();

-- The number of the latest transaction that each writer has committed.
CREATE TABLE writers (id TEXT COLLATE "C" PRIMARY KEY, batch BIGINT NOT NULL, at BIGINT NOT NULL);

CREATE TABLE secret_key (fingerprint TEXT COLLATE "C" NOT NULL);
CREATE UNIQUE INDEX one_secret_key ON secret_key ((TRUE));

CREATE TABLE revisions (tenant TEXT COLLATE "C" PRIMARY KEY, revision BIGINT NOT NULL);
CREATE INDEX revisions_in_order ON revisions (revision);

-- A row, not a sequence: its lock keeps the revisions in commit order.
CREATE TABLE last_revision (last BIGINT NOT NULL);
INSERT INTO last_revision VALUES (0);

CREATE TABLE archives (digest TEXT COLLATE "C" PRIMARY KEY, archive BYTEA NOT NULL);

CREATE TABLE clock_history (
    periods TEXT COLLATE "C" NOT NULL,
    boot TEXT COLLATE "C" NOT NULL,
    uptime_ms BIGINT NOT NULL
);
INSERT INTO clock_history VALUES ('[[0,0]]', '', 0);

-- Tenants and plugins. An entry of an index holds 2,704 bytes at most, so a tenant's name, a
-- setting's, a cookie's and a whole storage key are in none.

CREATE TABLE tenants (
    prefix TEXT COLLATE "C" PRIMARY KEY,
    name BYTEA CHECK ((prefix = '') = (name IS NULL)),
    limits TEXT COLLATE "C" NOT NULL DEFAULT '{}',
    created_at BIGINT NOT NULL,
    removing BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX tenants_removing ON tenants (prefix) WHERE removing;

CREATE TABLE plugins (
    id TEXT COLLATE "C" PRIMARY KEY,
    version TEXT COLLATE "C" NOT NULL,
    bundle_digest TEXT COLLATE "C" NOT NULL,
    lock TEXT COLLATE "C" NOT NULL,
    generation BIGINT NOT NULL,
    granted TEXT COLLATE "C" NOT NULL,
    enabled BOOLEAN NOT NULL DEFAULT TRUE,
    quarantine_reason TEXT COLLATE "C",
    installed_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    package TEXT COLLATE "C"
);
CREATE INDEX plugins_by_package ON plugins (package);
CREATE INDEX plugins_quarantined ON plugins (id) WHERE quarantine_reason IS NOT NULL;

CREATE TABLE plugin_generation (last BIGINT NOT NULL);
INSERT INTO plugin_generation VALUES (0);

CREATE TABLE plugin_config (
    plugin_id TEXT COLLATE "C" NOT NULL REFERENCES plugins (id) ON DELETE CASCADE,
    key TEXT COLLATE "C" NOT NULL,
    value TEXT COLLATE "C" NOT NULL,
    sealed BOOLEAN NOT NULL
);
CREATE UNIQUE INDEX plugin_config_by_key ON plugin_config (plugin_id, md5(key));

-- Its argument is the column that holds a key, or a prefix.
CREATE FUNCTION revise() RETURNS TRIGGER
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    key TEXT := to_jsonb(CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END) ->> TG_ARGV[0];
    latest BIGINT;
BEGIN
    UPDATE last_revision SET last = last + 1 RETURNING last INTO latest;
    INSERT INTO revisions VALUES (coalesce(substring(key FROM '^~[^/]*/'), ''), latest)
    ON CONFLICT (tenant) DO UPDATE SET revision = latest;
    PERFORM pg_notify(TG_TABLE_SCHEMA, '');
    RETURN NULL;
END $$;
CREATE TRIGGER tenants_revise AFTER UPDATE OR DELETE ON tenants
FOR EACH ROW EXECUTE FUNCTION revise('prefix');
CREATE TRIGGER plugins_revise AFTER INSERT OR UPDATE OR DELETE ON plugins
FOR EACH ROW EXECUTE FUNCTION revise('id');
CREATE TRIGGER plugin_config_revise AFTER INSERT OR UPDATE OR DELETE ON plugin_config
FOR EACH ROW EXECUTE FUNCTION revise('plugin_id');

CREATE TABLE installations (
    plugin_id TEXT COLLATE "C" PRIMARY KEY CHECK (plugin_id ~ '^(~[^/]*/)?[a-z0-9][^/]*$'),
    id TEXT COLLATE "C" NOT NULL,
    version TEXT COLLATE "C" NOT NULL,
    state TEXT COLLATE "C" NOT NULL
        CHECK (state IN ('queued', 'staged', 'activating', 'active', 'failed')),
    mutation_id TEXT COLLATE "C" NOT NULL,
    lock TEXT COLLATE "C" NOT NULL,
    lock_digest TEXT COLLATE "C" NOT NULL,
    staged TEXT COLLATE "C" CHECK (staged IS NOT NULL OR state IN ('queued', 'failed')),
    updated_at BIGINT NOT NULL,
    package TEXT COLLATE "C",
    owner TEXT COLLATE "C" NOT NULL DEFAULT '',
    deadline BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX installations_unfinished ON installations (plugin_id, id)
    WHERE state IN ('queued', 'staged', 'activating');

CREATE TABLE plugin_removals (
    plugin_id TEXT COLLATE "C" PRIMARY KEY CHECK (plugin_id ~ '^(~[^/]*/)?[a-z0-9][^/]*$')
);

CREATE TABLE plugin_leftovers (
    plugin_id TEXT COLLATE "C" NOT NULL,
    package TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (plugin_id, package)
);

CREATE TABLE plugin_usage (
    plugin_id TEXT COLLATE "C" PRIMARY KEY,
    calls BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    cpu_seconds DOUBLE PRECISION NOT NULL
);

CREATE TABLE activity (
    subject TEXT COLLATE "C" NOT NULL,
    slot BIGINT NOT NULL,
    hour BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (subject, slot)
);

CREATE TABLE plugin_storage (
    plugin_id TEXT COLLATE "C" NOT NULL REFERENCES plugins (id) ON DELETE CASCADE,
    key BYTEA NOT NULL,
    version BIGINT NOT NULL CHECK (version > 0),
    value BYTEA NOT NULL
);
CREATE UNIQUE INDEX plugin_storage_by_key
    ON plugin_storage (plugin_id, coalesce(substr(key, 1, 512), key), sha256(key));

CREATE TABLE plugin_storage_usage (
    plugin_id TEXT COLLATE "C" PRIMARY KEY REFERENCES plugins (id) ON DELETE CASCADE,
    keys BIGINT NOT NULL CHECK (keys >= 0),
    key_bytes BIGINT NOT NULL CHECK (key_bytes >= 0),
    value_bytes BIGINT NOT NULL CHECK (value_bytes >= 0)
);

CREATE TABLE cookies (
    plugin_id TEXT COLLATE "C" NOT NULL REFERENCES plugins (id) ON DELETE CASCADE,
    domain TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    name BYTEA NOT NULL,
    value BYTEA NOT NULL,
    host_only BOOLEAN NOT NULL,
    secure BOOLEAN NOT NULL,
    expires_at BIGINT,
    serial BIGINT NOT NULL,
    PRIMARY KEY (plugin_id, serial)
);

CREATE TABLE invocations (
    seq BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    id TEXT COLLATE "C" NOT NULL UNIQUE,
    plugin_id TEXT COLLATE "C" NOT NULL,
    version TEXT COLLATE "C" NOT NULL,
    entry TEXT COLLATE "C" NOT NULL,
    role TEXT COLLATE "C",
    task_id TEXT COLLATE "C",
    caller TEXT COLLATE "C",
    depth BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    outcome TEXT COLLATE "C" NOT NULL,
    error_code TEXT COLLATE "C",
    queue_ms DOUBLE PRECISION NOT NULL,
    activation_ms DOUBLE PRECISION NOT NULL,
    run_ms DOUBLE PRECISION NOT NULL,
    duration_ms DOUBLE PRECISION NOT NULL,
    patches BIGINT NOT NULL,
    metadata_ops BIGINT NOT NULL,
    args_bytes BIGINT NOT NULL,
    result_bytes BIGINT NOT NULL,
    node TEXT COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX invocations_by_task ON invocations (task_id) WHERE task_id IS NOT NULL;
CREATE INDEX invocations_running ON invocations (seq) WHERE outcome = 'running';

CREATE TABLE install_requests (
    plugin_id TEXT COLLATE "C" PRIMARY KEY,
    id TEXT COLLATE "C" NOT NULL,
    request TEXT COLLATE "C" NOT NULL,
    queued_at BIGINT NOT NULL
);

-- The database's role for each of ours, so that every migration grants it the new tables.
CREATE TABLE roles (kind TEXT COLLATE "C" PRIMARY KEY, name TEXT COLLATE "C" NOT NULL);

-- It runs with the owner's rights, so nobody else may put it on a table.
REVOKE ALL ON FUNCTION revise() FROM PUBLIC;

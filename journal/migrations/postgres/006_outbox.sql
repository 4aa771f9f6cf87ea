-- Events that an application has written in its own transactions, and that no node has admitted.
-- Its role needs only INSERT, so nothing here reads another table or takes a lock. Nor does it
-- NOTIFY, which would make the application's commits wait for each other.
CREATE TABLE outbox (
    seq BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- A name and a key are UTF-8, which may hold a NUL. The default tenant has no name.
    tenant BYTEA CHECK (length(tenant) BETWEEN 1 AND 4096),
    event TEXT COLLATE "C" NOT NULL CHECK (octet_length(event) BETWEEN 1 AND 1024),
    key BYTEA CHECK (length(key) BETWEEN 1 AND 1024),
    body BYTEA NOT NULL,
    delay_ms BIGINT NOT NULL CHECK (delay_ms BETWEEN 0 AND 31622400000),
    written_at BIGINT NOT NULL DEFAULT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT
) WITH (autovacuum_vacuum_scale_factor = 0);

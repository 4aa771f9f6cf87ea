-- What the wall clock has shown, so that a jump is not taken for time that passed.
CREATE TABLE clock_history (
    -- JSON: the first and the last reading of each period without a jump, oldest first.
    periods   TEXT NOT NULL,
    -- The kernel's boot id and its uptime at the last reading, or ''.
    boot      TEXT NOT NULL,
    uptime_ms INTEGER NOT NULL
) STRICT;

INSERT INTO clock_history SELECT json_array(json_array(0, coalesce(max(at), 0))), '', 0 FROM (
    SELECT max(updated_at) AS at FROM tasks
    UNION ALL SELECT max(occurred_at) FROM occurrences
    UNION ALL SELECT max(coalesce(finished_at, admitted_at)) FROM deliveries
    UNION ALL SELECT max(started_at) FROM invocations
);

-- Where the 10,000 tasks that were removed last stood, so that a list can go on from behind one.
CREATE TABLE removed_tasks (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL,
    position INTEGER NOT NULL
) STRICT;

CREATE TRIGGER tasks_leave_their_place AFTER DELETE ON tasks BEGIN
    INSERT INTO removed_tasks (id, position) VALUES (OLD.id, OLD.position);
    DELETE FROM removed_tasks WHERE seq <= (SELECT max(seq) FROM removed_tasks) - 10000;
END;

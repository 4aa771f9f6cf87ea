-- To find a task by its time or by a path. Of a path they hold the start, as PostgreSQL's must.
CREATE INDEX tasks_by_creation ON tasks (created_at);
CREATE INDEX tasks_by_path ON tasks (substr(file_path, 1, 1024)) WHERE file_path IS NOT NULL;
CREATE INDEX finalize_by_source ON finalize_journal (substr(source, 1, 1024));
CREATE INDEX finalize_by_target ON finalize_journal (substr(target, 1, 1024));
CREATE INDEX finalize_files_by_source ON finalize_files (substr(source, 1, 1024));
CREATE INDEX finalize_files_by_target ON finalize_files (substr(target, 1, 1024))
    WHERE target IS NOT NULL;

-- What has been dealt with in a watched folder.
CREATE TABLE watched_entries (
    home   TEXT NOT NULL,
    folder BLOB NOT NULL,
    name   BLOB NOT NULL,
    marks  BLOB NOT NULL,  -- a digest of each file's path, size and time
    PRIMARY KEY (home, folder, name)
) STRICT;

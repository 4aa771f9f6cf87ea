-- The file actions of an entry that handles files one by one. They never change once written.
CREATE TABLE finalize_batches (
    entry_id TEXT NOT NULL PRIMARY KEY REFERENCES finalize_journal (id) ON DELETE CASCADE,
    batch    TEXT NOT NULL  -- JSON
);

-- What an entry did with each file, and which rule said so.
CREATE TABLE finalize_files (
    entry_id TEXT NOT NULL REFERENCES finalize_journal (id) ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    source   BLOB NOT NULL,
    target   BLOB,
    details  TEXT NOT NULL,  -- JSON
    PRIMARY KEY (entry_id, number)
);

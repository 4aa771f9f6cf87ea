"""What must survive a crash: the SQLite file, its one writer and the file commit."""

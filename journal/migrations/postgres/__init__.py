"""The schema on PostgreSQL. The first four files match SQLite's up to 013."""

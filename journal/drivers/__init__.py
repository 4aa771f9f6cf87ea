"""What differs between SQLite and PostgreSQL, behind the one interface that the store uses."""

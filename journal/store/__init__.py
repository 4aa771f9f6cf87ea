"""Every SQL statement, a module per table."""

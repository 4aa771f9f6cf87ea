"""PostgreSQL, through psycopg. Only `address` can be imported without it."""

"""An installation whose four roles are apart."""

import secrets
from contextlib import contextmanager

KINDS = "migration", "packages", "runtime", "outbox"


class Roles:
    def __init__(self, server, names):
        self.server, self.names = server, names
        self.schema = f"roles_{secrets.token_hex(4)}"
        self.granted = {f"{kind}_role": names[kind] for kind in KINDS[1:]}
        for kind in KINDS:
            setattr(self, kind, server.url(role=names[kind], schema=self.schema))

    def sql(self, statement, kind=None):
        """As one of the roles, or else as the superuser."""
        with self.server.connect(self.schema) as connection:
            if kind:
                connection.execute(f'SET ROLE "{self.names[kind]}"')
            found = connection.execute(statement)
            return found.fetchall() if found.description else []


@contextmanager
def four_roles(server, prefix=None):
    """The migration role is given an empty schema. The others are given nothing."""
    prefix = prefix or f"Role-{secrets.token_hex(4)}"
    roles = Roles(server, {kind: f"{prefix}_{kind}" for kind in KINDS})
    quoted = [f'"{name}"' for name in roles.names.values()]
    for name in quoted:
        server.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{server.password}'")
    server.sql(f"CREATE SCHEMA {roles.schema} AUTHORIZATION {quoted[0]}")
    try:
        yield roles
    finally:
        server.sql(f"DROP SCHEMA {roles.schema} CASCADE; DROP ROLE {', '.join(quoted)}")

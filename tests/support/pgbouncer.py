"""PgBouncer in transaction mode, before a test's own server."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from support.postgres import AS_SERVER, free_port


@contextmanager
def pgbouncer(server, connections):
    """Gives its port. It hands its connections out in turn, so no client keeps one."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not installed")
    port = free_port()
    users = server.file(f"users-{port}", f'"postgres" "{server.password}"\n')
    settings = f"""
[databases]
postgres = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = {connections}
server_round_robin = 1
"""
    command = [*AS_SERVER, program, "--quiet", server.file(f"pgbouncer-{port}.ini", settings)]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(0.02)
            yield port
        finally:
            process.kill()

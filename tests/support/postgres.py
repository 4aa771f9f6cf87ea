"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from hookrun.journal.store.node_store import NodeStore, read_cluster
from hookrun.journal.store.store import Store, read_only
from hookrun.supervisor import migrate
from hookrun.supervisor.tools.threads import Threads

_FOUND = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda at: int(at.parts[4]))
_INITDB = _FOUND[-1] if _FOUND else shutil.which("initdb")
# The server refuses to run as root.
AS_SERVER = (
    [] if os.geteuid() else ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
)
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "wal_log_hints": "on",
    "shared_buffers": "32MB",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """`with Server(ssl="on", ...) as server:` takes any of the server's own settings."""

    def __init__(self, **settings):
        if not (_INITDB and find_spec("psycopg")):
            pytest.skip("PostgreSQL and psycopg are not installed")
        # Not under pytest's own folder, which the server's user may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="hookrun-postgres-"))
        self.data = self.folder / "data"
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.settings = _SETTINGS | settings
        self._names = (f"test_{number}" for number in itertools.count(1))
        self._own(self.folder)

    def __enter__(self):
        try:
            if not self.data.exists():
                # A collation that does not sort by bytes, as most databases have.
                self.run(
                    *("initdb", "--no-sync", "-D", self.data, "-U", "postgres", "-E", "UTF8"),
                    *("--auth=scram-sha-256", "--pwfile", self.file("password", self.password)),
                    *("--locale=C", "--locale-provider=icu", "--icu-locale=en-US"),
                )
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        settings = self.settings | {"port": self.port}
        lines = "".join(f"{name} = '{value}'\n" for name, value in settings.items())
        (self.data / "postgresql.conf").write_text(lines)
        self.run("pg_ctl", "start", "-w", "-D", self.data, "-l", self.folder / "log")

    def stop(self, mode="immediate"):
        self.run("pg_ctl", "stop", "-w", "-D", self.data, "-m", mode)

    def standby(self, **settings):
        """A copy that follows this server once it is entered."""
        standby = Server(**self.settings | settings)
        standby.password = self.password
        standby.run("pg_basebackup", "-NR", "-c", "fast", "-D", standby.data, "-d", self.url())
        return standby

    def run(self, program, *arguments):
        """One of the server's programs, as its user."""
        command = [*AS_SERVER, Path(_INITDB).with_name(program), *arguments]
        ended = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr

    def file(self, name, text):
        """One that only the server can read, such as a key."""
        (path := self.folder / name).write_text(text)
        path.chmod(0o600)
        self._own(path)
        return path

    def url(self, *, role="postgres", password=None, port=None, **options):
        query = "&".join(f"{name}={value}" for name, value in options.items())
        place = f"127.0.0.1:{port or self.port}/postgres"
        return f"postgresql://{role}:{password or self.password}@{place}?{query}".rstrip("?")

    def connect(self, schema="public"):
        import psycopg

        return psycopg.connect(self.url(), autocommit=True, options=f"-c search_path={schema}")

    def sql(self, statement, *values):
        with self.connect() as connection:
            found = connection.execute(statement, values or None)
            return found.fetchall() if found.description else []

    @contextmanager
    def schema(self, *, migrated=True):
        """The name of a new installation's schema."""
        name = next(self._names)
        if migrated:
            migrate(self.url(schema=name))
        yield name
        self.sql(f"SET client_min_messages = warning; DROP SCHEMA IF EXISTS {name} CASCADE")

    def _own(self, path):
        if AS_SERVER:
            shutil.chown(path, "nobody", "nogroup")


def database_url():
    """That of the running test, if it is on PostgreSQL."""
    return os.environ.get("HOOKRUN_DATABASE")


def open_store(root, **options):
    """On the database of the running test, as the next two are."""
    if url := database_url():
        return NodeStore.join(root, url, Threads(4).run, **options)
    return Store.open(root, **options)


def read_store(root):
    return closing(read_cluster(root, url) if (url := database_url()) else read_only(root))


def tables(home):
    """The names of each table's columns."""
    query = (
        """SELECT table_name, column_name FROM information_schema.columns
           WHERE table_schema = current_schema ORDER BY ordinal_position"""
        if database_url()
        else """SELECT t.name, c.name FROM sqlite_schema t, pragma_table_xinfo(t.name) c
                WHERE t.type = 'table' AND t.name NOT LIKE '%sqlite%' ORDER BY c.cid"""
    )
    found = {}
    for table, column in sql(home, query):
        found.setdefault(table, []).append(column)
    return found


def sql(home, statement, *values):
    """Behind the back of the home's owner."""
    if database_url():
        with read_store(home) as db:
            return db.execute(statement, values).fetchall()
    with closing(sqlite3.connect(home / "hookrun.db")) as db, db:
        return db.execute(statement, values).fetchall()

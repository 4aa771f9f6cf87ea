"""`hookctl drill cluster`: it passes, and each case notices the loss of what it relies on."""

import json
import subprocess
import sys

import pytest

from hookrun.cli.drills.cluster import CASES
from support.thorough import cases

IMPORTS = """
from hookrun.journal.drivers.postgres import driver
from hookrun.journal.store import lock_keys, nodes, revisions
from hookrun.supervisor.cluster import clock
"""
# By case: what is broken, and what the drill then says.
BREAKS = {
    "racing-writes": ("lock_keys.data = lock_keys.policy", "were acknowledged, and"),
    "revoke": (
        "lock_keys.change = lambda key: [lock_keys.CHANGES, lock_keys.queue(key)]",
        "without the permission",
    ),
    "stale-node": (
        "real = revisions.Basis\nrevisions.Basis = lambda lock, *_: real(lock, 'SELECT TRUE', ())",
        "for 2 subscribers",
    ),
    "skewed-clock": ("clock.DatabaseClock.set = lambda *_: None", "skewed-clock: "),
    "cut-commit": (
        "real = driver.Writing._has_committed\n"
        "driver.Writing._has_committed = lambda self: real(self) and False",
        "were stored as",
    ),
}


def drill(url, *words, prelude=""):
    """In a process of its own, since the drill forks."""
    program = f"{IMPORTS}{prelude}\nfrom hookrun.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, "drill", "cluster", "--database", url, *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def schemas(postgres):
    return postgres.sql("SELECT nspname FROM pg_namespace ORDER BY 1")


@pytest.mark.parametrize("case", cases(CASES, usually=["racing-writes", "revoke", "cut-commit"]))
def test_it_passes_and_leaves_the_database_as_it_was(postgres, schema, case):
    before = schemas(postgres)
    done = drill(postgres.url(schema=schema), "--json", "--case", case)
    [row] = json.loads(done.stdout)
    assert (row["failures"], done.returncode) == ([], 0)
    assert schemas(postgres) == before
    assert postgres.sql(f"SELECT * FROM {schema}.writers") == []


@pytest.mark.parametrize("case", cases(BREAKS, usually=["stale-node"]))
def test_it_notices(postgres, case):
    before, (prelude, problem) = schemas(postgres), BREAKS[case]
    done = drill(postgres.url(), "--case", case, prelude=prelude)
    assert (done.returncode, problem in done.stdout) == (1, True), done.stdout + done.stderr
    assert postgres.password not in done.stdout + done.stderr
    assert schemas(postgres) == before


def test_a_role_that_may_make_no_schema_is_told_so(postgres, schema):
    postgres.sql(f"CREATE ROLE {schema}_drill LOGIN PASSWORD 'hush'")
    done = drill(postgres.url(role=f"{schema}_drill", password="hush"))
    assert done.returncode != 0
    assert "host.database_wrong_role" in done.stderr
    assert "hush" not in done.stderr


def test_the_outbox_case_finds_the_primary_behind_a_standby(postgres):
    with postgres.standby() as standby:
        url = postgres.url().replace("@", f"@127.0.0.1:{standby.port},")
        done = drill(url, "--case", "outbox")
    assert done.returncode == 0, done.stdout + done.stderr

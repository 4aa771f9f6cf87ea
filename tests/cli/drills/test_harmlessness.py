"""A drill runs beside an operator's own files and data, and must leave no mark on them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from hookrun.cli.drills.scratch import scratch_folder
from hookrun.supervisor import BlockingSupervisor
from support import mounts
from support.operating import eventually

SCHEMAS = "SELECT nspname FROM pg_namespace WHERE nspname ^@ 'hookrun_drill_'"
# A case that starts a node, freezes it, says its process id, and then waits.
STUCK = """
import signal, os
from hookrun.cli.drills import cluster
def stuck(trial):
    [node] = trial.start(1)
    [(pid,)] = trial.sql("SELECT pid FROM nodes")
    os.kill(pid, signal.SIGSTOP)
    print(pid, flush=True)
    signal.pause()
cluster.CASES["kill"] = stuck
"""
# The first supervisor that should be killed has the drill hang up, while its heir lives on.
HANGS_UP = """
import signal, os
from hookrun.cli.drills import crashes
drill = os.getpid()
def hang_up(site, fatal, point, step):
    if point == fatal:
        os.kill(drill, signal.SIGHUP)
        signal.pause()
crashes._die_at = hang_up
"""


@contextmanager
def started(*words, prelude="", **variables):
    program = f"{prelude}\nfrom hookrun.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, "drill", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def drill(*words, **options):
    with started(*words, **options) as process:
        printed = process.communicate()
    return process.returncode, *printed


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_watched_folder_does_not_take_the_scratch_folder_for_a_download(tmp_path, clock):
    (drop := tmp_path / "drop").mkdir()
    settings = {"ingest": {"watch": {"folders": [str(drop)]}}}
    with scratch_folder(drop) as scratch:
        (scratch / "clip").write_text("the drill's")
        (real := drop / "real.bin").write_text("the operator's")
        with BlockingSupervisor(tmp_path / "home", settings=settings, clock=clock) as host:
            host.inbox.drain()
            clock.advance(3600)
            host.inbox.drain()
            assert [report.fields["path"] for report in host.inbox.list()] == [str(real)]


def test_its_nodes_ignore_the_real_settings_and_take_any_url_that_a_node_would(postgres, tmp_path):
    (drop := tmp_path / "drop").mkdir()
    (tmp_path / "sorted").mkdir()
    (drop / "film.mkv").write_text("the operator's")
    (settings := tmp_path / "hookrun.toml").write_text(
        f'[ingest.watch]\nfolders = ["{drop}"]\nsave_dir = "{tmp_path}/sorted"\n'
        'mode = "move"\nsettle = 0.1\npoll = 0.05'
    )
    postgres.sql("CREATE ROLE asking LOGIN SUPERUSER PASSWORD 'why?not'")
    url = postgres.url(role="asking", password="why?not")
    variables = {"HOOKRUN_SETTINGS_FILE": str(settings), "HOOKRUN_DATABASE": f"{url}\n"}
    status, *printed = drill("cluster", "--case", "cut-commit", **variables)
    assert (status, os.listdir(drop)) == (0, ["film.mkv"]), printed


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_node_outlives_it_and_only_sigkill_leaves_the_schema(postgres, tmp_path, number):
    words = "cluster", "--case", "kill", "--dir", tmp_path
    with started(*words, prelude=STUCK, HOOKRUN_DATABASE=postgres.url()) as process:
        node = int(process.stdout.readline())
        process.send_signal(number)
        process.wait()
    eventually(lambda: not is_alive(node))
    for (name,) in (left := postgres.sql(SCHEMAS)):
        postgres.sql(f"DROP SCHEMA {name} CASCADE")
    assert len(left) == len(os.listdir(tmp_path)) == (number == signal.SIGKILL)


def test_a_hangup_in_the_midst_of_a_trial_leaves_nothing(tmp_path):
    words = "delivery", "--case", "change-of-owner", "--at", "before:1", "--dir", tmp_path
    with started(*words, prelude=HANGS_UP) as process:
        # Every fork holds the pipe, so this waits for them all.
        assert process.stderr.read().split()[2:] == ["Aborted!"]
    assert os.listdir(tmp_path) == []


def test_a_database_that_publishes_every_table_is_refused(postgres):
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        status, _, said = drill("cluster", "--case", "outbox", HOOKRUN_DATABASE=postgres.url())
    finally:
        postgres.sql("DROP PUBLICATION everything")
    assert (status, "The publication everything" in said) == (2, True)


def test_a_volume_that_may_hold_no_home_is_skipped_and_has_not_failed(tmp_path):
    with mounts.exfat(tmp_path / "stick") as stick:
        status, printed, _ = drill("install", "--dir", stick, "--sample", "1", "--json")
    assert (status, [row["trials"] for row in json.loads(printed)]) == (0, [0])

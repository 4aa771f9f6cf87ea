"""`hookctl drill`, as users run it. A drill forks, so each runs in a process of its own."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from hookrun.cli.drills import delivery, finalize, install
from support import mounts
from support.media import needs_ffmpeg
from support.thorough import cases

HOOKCTL = "from hookrun.cli.main import main; main()"


def drill(folder, words, *, status=0, sabotage=""):
    """`sabotage` is Python that breaks the product before the drill starts."""
    command = [sys.executable, "-c", f"{sabotage}\n{HOOKCTL}", "drill", *shlex.split(words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert list(folder.iterdir()) == []
    return done


def rows_of(folder, words):
    rows = json.loads(drill(folder, f"{words} --dir . --seed 7 --json").stdout)
    assert all(" 0 kills" not in row["summary"] for row in rows), rows
    return rows


def only(*names):
    return " ".join(f"--case {name}" for name in names)


@pytest.mark.guarantee(id="H13", holds=True)
def test_a_rename_survives_a_kill_at_each_side_of_every_step_and_in_recovery(tmp_path):
    (row,) = rows_of(tmp_path, "finalize --case rename-file")
    steps, kills = map(int, re.match(r"(\d+) steps, (\d+) kills", row["summary"]).groups())
    assert steps >= 8
    assert kills > 4 * steps
    assert "completed" in row["summary"]
    assert "untouched" in row["summary"]


def test_every_other_route_survives_a_sample_of_kills(tmp_path):
    every = [case.name for case in finalize.CASES if not case.name.startswith("replace")]
    names = cases(every, usually=every[::3])
    rows = rows_of(tmp_path, f"finalize --sample 1 {only(*names)}")
    assert [row["case"] for row in rows] == names


@needs_ffmpeg
def test_a_replacement_survives_a_sample_of_kills(tmp_path):
    (row,) = rows_of(tmp_path, "finalize --sample 1 --case replace-same-name")
    assert row["trials"]


@pytest.mark.parametrize(("name", "module"), [("delivery", delivery), ("install", install)])
def test_deliveries_and_installs_survive_a_sample_of_kills(tmp_path, name, module):
    every = [case.name for case in module.CASES]
    names = cases(every, usually=every[::2])
    rows = rows_of(tmp_path, f"{name} --sample 1 {only(*names)}")
    assert [row["case"] for row in rows] == names


def test_on_exfat_the_drill_sets_the_opt_in_and_says_so(tmp_path):
    with mounts.exfat(tmp_path / "stick") as stick:
        done = drill(
            stick, f"finalize --dir . --seed 7 --sample 2 {only('name-taken', 'link-tree')}"
        )
    assert "finalize.allow_placeholder" in done.stderr


def test_a_failure_prints_the_command_that_replays_it(tmp_path):
    sabotage = (
        "import asyncio, hookrun.supervisor.downloads.tasks.recovery as r\n"
        "r.Recovery.start = lambda _: asyncio.sleep(0)"
    )
    words = "finalize --case rename-file --dir . --seed 7 --sample 4"
    printed = drill(tmp_path, words, status=1, sabotage=sabotage).stdout
    assert re.search(r"finalize +rename-file +\d+ +FAILED", printed)
    story, replay = re.search(r"(killed .*)\n  replay: hookctl drill (.*)", printed).groups()
    assert story in drill(tmp_path, replay, status=1, sabotage=sabotage).stdout
    drill(tmp_path, replay)


@pytest.mark.parametrize(
    "words", ["finalize --at after:1", "install --case upgrade --at 3", "delivery --dir /proc"]
)
def test_misuse_is_refused(tmp_path, words):
    assert "host.invalid_argument" in drill(tmp_path, words, status=2).stderr


def test_a_replay_whose_kill_never_strikes_does_not_pass(tmp_path):
    done = drill(tmp_path, "finalize --case in-place-file --at after:999", status=1)
    assert "no kill struck" in done.stdout

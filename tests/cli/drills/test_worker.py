import json
import subprocess
import sys


def drill(*cases, prelude=""):
    """In a process of its own, since the drill forks."""
    program = f"{prelude}\nfrom hookrun.cli.main import main\nmain()"
    words = ["drill", "worker", "--json", *(f"--case={case}" for case in cases)]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, check=False)
    return done.returncode, {row["case"]: row["failures"] for row in json.loads(done.stdout)}


def test_the_drill_passes():
    cases = ["spin-in-timer", "flood-calls", "fork-server", "orphans"]
    assert drill(*cases) == (0, {case: [] for case in cases})


def test_the_drill_notices_a_supervisor_that_blames_the_plugin_for_its_own_fault():
    prelude = "from hookrun.supervisor.workers import death\ndeath.SERVER_LOST = death.KILLED"
    status, rows = drill("fork-server", prelude=prelude)
    (failure,) = rows["fork-server"]
    assert (status, "not host.worker_lost" in failure["problem"]) == (1, True)

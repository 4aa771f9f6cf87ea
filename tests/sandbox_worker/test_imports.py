import re
from graphlib import TopologicalSorter
from pathlib import Path

GUEST = Path(__file__).resolve().parents[2] / "sandbox_worker/guest"


def imports(path):
    names = re.findall(r'(?:import|from) "(\.[^"]+)"', path.read_text("utf-8"))
    return {(path.parent / name).resolve() for name in names}


def test_the_guests_files_import_one_another_without_a_cycle():
    """They are linked into one scope, where a cycle would use a name before it is defined."""
    graph = {path: imports(path) for path in GUEST.rglob("*.js")}
    order = list(TopologicalSorter(graph).static_order())
    assert order[-1] == GUEST / "api.js"

import re
from pathlib import Path

TESTS = Path(__file__).parent
MARKER = r'^(?:@|pytestmark = )pytest\.mark\.guarantee\(id="(\w+)", holds=(\w+)\)'


def test_each_guarantee_has_a_test_of_what_happens_and_one_of_what_is_refused():
    page = (TESTS.parent / "docs/guarantees.md").read_text()
    stated = re.findall(r"^\| (H\d+) \|", page, re.M)
    assert stated == [f"H{number}" for number in range(1, 26)]
    # From the sources, so that running one file alone gives the same verdict.
    sources = "".join(path.read_text() for path in TESTS.rglob("test_*.py"))
    marked = re.findall(MARKER, sources, re.M)
    assert set(marked) == {(name, holds) for name in stated for holds in ("True", "False")}

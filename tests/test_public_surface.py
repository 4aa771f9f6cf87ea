"""A program written against a release keeps working, and the reference says what is there."""

import re

from hookrun import supervisor
from hookrun.supervisor import testing
from support import reference

DOCS = {page.name: page.read_text() for page in (reference.ROOT / "docs").glob("*.md")}


def test_nothing_public_has_gone_and_nothing_is_public_by_accident():
    pinned, found = set(reference.PINNED.read_text().splitlines()), reference.surface()
    assert not pinned - found, "this breaks programs that use a release"
    assert not found - pinned, "if this is meant to be public for good, run `make reference`"


def test_every_export_loads():
    assert [name for name in supervisor.__all__ if not hasattr(supervisor, name)] == []


def test_the_bench_is_still_where_it_was_released():
    from hookrun.cli.authoring import bench, mocks, trial

    assert (bench.Bench, trial.Trial) == (testing.Bench, testing.Trial)
    assert mocks.SentRequest is testing.SentRequest


def test_the_codes_that_hookctl_spells_out_exist():
    source = "".join(path.read_text() for path in (reference.ROOT / "cli").rglob("*.py"))
    spelled = set(re.findall(r'"((?:host|plugin)\.[a-z_.]+)"', source)) - {"plugin.js"}
    assert spelled
    assert spelled <= reference.error_codes()


def test_the_reference_pages_are_current():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "run `make reference`"


def test_every_command_has_help():
    assert [each.command_path for each in reference.contexts() if not each.command.help] == []


def undocumented(names):
    written = "".join(text for name, text in DOCS.items() if name not in ("api.md", "cli.md"))
    last_words = {name: name.rpartition(".")[2] for name in names}
    return [n for n, word in last_words.items() if not re.search(rf"[`.\n]{word}(`| =)", written)]


def test_every_setting_and_error_code_is_in_the_manual():
    assert undocumented(reference.settings_keys()) == []
    assert undocumented(reference.error_codes()) == []

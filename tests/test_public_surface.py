"""A program written against a release keeps working, and the reference says what is there."""

import re

from hookrun import supervisor
from hookrun.supervisor import testing
from support import reference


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


def test_the_help_lists_each_command_once_under_who_uses_it():
    root, *others = reference.contexts()
    sections = [text.split(":", 1) for text in root.get_help().split("\n\n")[3:]]
    listed = {heading: re.findall(r"^  (\S+)  ", rows, re.M) for heading, rows in sections}
    assert "init" in listed["For whoever writes a plugin"]
    assert "serve" in listed["For whoever looks after a home"]
    commands = [each.info_name for each in others if each.parent is root]
    assert [name for names in listed.values() for name in names] == commands


def test_every_setting_and_error_code_is_in_the_manual():
    settings = (reference.ROOT / "docs/settings.md").read_text()
    keys = {key.rpartition(".")[2] for key in reference.settings_keys()}
    assert {key for key in keys if f"| `{key}` |" not in settings} == set()
    codes = "".join(
        (reference.ROOT / "docs" / n).read_text() for n in ("errors.md", "deliveries.md")
    )
    assert {code for code in reference.error_codes() if f"`{code}`" not in codes} == set()


def test_the_codes_that_the_guest_throws_are_in_the_reference():
    guest = reference.ROOT / "sandbox_worker/guest"
    source = "".join(path.read_text("utf-8") for path in guest.rglob("*.js"))
    spelled = set(re.findall(r'"((?:host|plugin)\.[a-z_.]+)"', source))
    spelled |= set(re.findall(r'\b(?:coded\(\s*|code(?::| =) )"([^"]+)"', source))
    assert {"timer_quota_exceeded", "plugin.hook.aborted"} <= spelled
    assert spelled - reference.error_codes() == set()

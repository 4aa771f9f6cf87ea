import json
import time
import unicodedata

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError
from hookrun.supervisor.testing import Bench
from support.pages import examples, run_in_shell


@pytest.fixture(scope="module")
def bench():
    with Bench("hookrun.sort") as bench:
        yield bench


@pytest.fixture
def placed(bench):
    def place(name, *rules, by_kind=True, **facts):
        bench.configure({"rules": list(rules), "byKind": by_kind})
        return bench.before_finalize(name, **facts).effects.get("file_path", name)

    return place


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("a.MKV", "Video/"),
        ("a.tar.gz", "Archives/"),
        ("書.epub", "Documents/"),
        ("a.x", ""),
        ("mp3", ""),
    ],
)
def test_without_rules_it_sorts_by_kind(placed, name, folder):
    assert placed(name) == folder + name
    assert placed(name, by_kind=False) == name


@pytest.mark.parametrize(
    ("condition", "holds", "fails"),
    [
        ("match", "^A\\.t", "^b"),
        ("kinds", ["video", "archive"], ["video"]),
        ("extensions", ["zip", ".TAR.gz"], ["z"]),
        ("category", "LINUX", "lin"),
        ("host", "example.com", "ample.com"),
        ("minBytes", 5, 6),
        ("maxBytes", 5, 4),
    ],
)
def test_the_first_rule_whose_conditions_hold_decides(placed, condition, holds, fails):
    rules = [
        {condition: fails, "folder": "no"},
        {condition: holds, "folder": "yes"},
        {"folder": "late"},
    ]
    facts = {"content": b"12345", "category": "Linux", "source_url": "https://dl.example.com/a"}
    assert placed("a.tar.gz", *rules, **facts) == "yes/a.tar.gz"


def test_templates_and_filters(placed):
    rule = {"folder": "{kind|upper}/{category}/{year}", "rename": "{stem | words | title} {ext}"}
    year = time.localtime().tm_year
    assert placed("l'été_À.paris.tar.gz", rule) == f"ARCHIVE/{year}/L'été À Paris tar.gz.tar.gz"
    assert placed("a.mkv", {"match": "a"}) == "a.mkv"


def test_a_decomposed_name_matches_and_keeps_its_bytes(placed):
    name = unicodedata.normalize("NFD", "café.txt")
    assert placed(name, {"match": "café", "folder": "Menus"}) == f"Menus/{name}"


def test_a_value_cannot_leave_its_level_or_hide(placed):
    assert placed("a.txt", {"folder": "x/{category}"}, category="../../etc") == "x/_.._etc/a.txt"
    assert (
        placed("a.txt", {"folder": "x/{category}", "rename": "{category}"}, category="..")
        == "x/a.txt"
    )


def test_a_folder_has_no_extension(placed, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    rule = {"kinds": ["folder"], "rename": "{stem|words}"}
    assert placed("Some.Album.flac", content=tmp_path, type="bt") == "Some.Album.flac"
    assert placed("Some.Album.flac", rule, content=tmp_path, type="bt") == "Some Album flac"


@pytest.mark.parametrize("rule", [{"folder": "/etc"}, {"folder": "a/../.."}, {"extension": "mkv"}])
def test_a_hopeless_rule_is_refused_when_saved(bench, rule):
    with pytest.raises(HookError, match=r"rules\[0\]"):
        bench.configure({"rules": [rule]})


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [({"match": "("}, "rule 1: "), ({"folder": "{constructor}"}, 'no placeholder "constructor"')],
)
def test_a_faulty_rule_costs_no_download(tmp_path, rule, complaint):
    (source := tmp_path / "a.mkv").write_text("a")
    with BlockingSupervisor(tmp_path / "home") as host:
        host.plugins.install("hookrun.sort", approve=True)
        host.plugins.configure("hookrun.sort", {"rules": [rule]})
        task = host.finalize("t", source, save_dir=tmp_path)
    assert (task.status, task.file_path) == ("completed", str(source))
    assert complaint in task.warnings[0].message


def test_the_manuals_examples(tmp_path):
    printed = run_in_shell("".join(examples("bundled-plugins.md", "sh")), tmp_path)
    assert json.dumps("TV/Night Watch/Season 2/Night Watch S02E05.mkv") in printed
    assert (tmp_path / "Documents/hello.txt").exists()

import json
import time
import unicodedata
from contextlib import ExitStack

import pytest

from hookrun.protocol.tasks import new_task_id
from hookrun.supervisor import BlockingSupervisor, HookError
from hookrun.supervisor.testing import Bench
from support.mounts import mounted
from support.pages import examples, run_in_shell
from support.plugins import write_plugin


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


@pytest.mark.parametrize(
    "condition",
    [
        *({"extensions": [each]} for each in (" iso ", "iso.", "*.ISO", "img, iso")),
        *({"host": each} for each in (" Bücher.example. ", "https://*.bücher.example/")),
        {"category": " cafe\u0301 "},
        {"match": r"/^\w\d/i"},
        {"match": r"^\p{L}\d"},
    ],
)
def test_a_condition_is_read_as_meant(placed, condition):
    facts = {"category": "Café", "source_url": "https://dl.xn--bcher-kva.example/a"}
    rule = {**condition, "folder": "yes"}
    assert placed("a1.iso", rule, **facts) == "yes/a1.iso"
    assert placed("other.x", rule, source_url="https://example.com/a") == "other.x"


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"folder": "/etc"}, "with no leading /"),
        ({"folder": "a/../.."}, "folder"),
        ({"folder": "~/Films"}, "with ~"),
        ({"extension": "mkv"}, "extension"),
        ({"match": r"(S\d+"}, "match"),
        ({"match": r"\.mkv\Z"}, r"no \Z"),
        ({"match": "[[:digit:]]"}, "no classes"),
        ({"match": "\bS01\b"}, "backspace"),
        ({"match": "Films/.*"}, "holds no /"),
        ({"match": "(?<show>.+)", "folder": "{shwo}"}, 'no placeholder "shwo"'),
        ({"folder": "{constructor}"}, "no placeholder"),
        ({"rename": "{stem|titel}"}, 'no filter "titel"'),
        ({"rename": "{stem"}, "partner"),
        ({"rename": "TV/{stem}"}, "holds a /"),
        ({"kinds": []}, "empty"),
        ({"extensions": [" . "]}, "empty"),
        ({"extensions": ["mp?"]}, "no extension"),
        ({"extensions": ["iso"], "kinds": ["video"]}, "is software"),
        ({"host": "example.com/films"}, "not one host"),
        ({"host": ""}, "not one host"),
        ({"leave": True}, "needs `perFile`"),
        ({"perFile": True, "leave": True, "folder": "a"}, "has no `folder`"),
        ({"perFile": True, "kinds": ["folder"]}, "no file is"),
        ({"library": "/srv/tv"}, "name of a [libraries"),
        ({"minBytes": 2, "maxBytes": 1}, "below"),
        ({"category": "first", "kinds": ["video"]}, "never reached"),
    ],
)
def test_a_hopeless_rule_is_refused_when_saved(bench, rule, complaint):
    bench.configure({"rules": []})
    with pytest.raises(HookError, match=r"rules\[1\]") as raised:
        bench.configure({"rules": [{"category": "first", "folder": "First"}, rule]})
    assert complaint in raised.value.message
    assert "(?!" not in raised.value.message
    assert "file_path" not in bench.before_finalize("a.x", category="first").effects


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with BlockingSupervisor(tmp_path_factory.mktemp("sort") / "home") as host:
        host.plugins.install("hookrun.sort", approve=True)
        yield host


def test_a_faulty_rule_that_was_saved_unchecked_costs_no_download(host, tmp_path):
    (source := tmp_path / "a.mkv").write_text("a")
    host.plugins.disable("hookrun.sort")
    host.plugins.configure("hookrun.sort", {"rules": [{"match": "("}]})
    host.plugins.enable("hookrun.sort")
    task = host.finalize(tmp_path.name, source, save_dir=tmp_path)
    assert (task.status, task.file_path) == ("completed", str(source))
    assert "rule 1: " in task.warnings[0].message


@pytest.mark.parametrize("folder", ["file", "link", "link/deeper", "{name}", "x" * 300, "closed"])
@pytest.mark.parametrize("mode", ["move", "link"])
def test_a_folder_that_cannot_be_used_costs_no_download(host, tmp_path, folder, mode):
    (save := tmp_path / "save").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (source := save / "a.mkv").write_text("a")
    (save / "file").touch()
    (save / "link").symlink_to(outside)
    host.plugins.configure("hookrun.sort", {"rules": [{"folder": folder}]})
    with ExitStack() as mounts:
        if folder == "closed":
            mounts.enter_context(mounted(save / folder, "-t", "tmpfs", "-o", "ro", "tmpfs"))
        task = host.finalize(new_task_id(), source, save_dir=save, mode=mode)
    assert (task.status, task.file_path, source.read_text()) == ("completed", str(source), "a")
    (warning,) = task.warnings
    assert (warning.code, warning.plugin_id) == ("host.rename_ignored", "hookrun.sort")
    assert list(outside.iterdir()) == []


def test_a_later_plugins_name_outlives_a_folder_that_cannot_be_used(tmp_path):
    script = "hooks.beforeFinalize((ctx) => ctx.update({filePath: `${ctx.filePath}.checked`}));"
    later = write_plugin(tmp_path, "acme.later", script, hooks={"beforeFinalize": "post-process"})
    (save := tmp_path / "save").mkdir()
    (save / "Video").touch()
    (source := tmp_path / "a.mkv").write_text("a")
    with BlockingSupervisor(tmp_path / "home") as host:
        for plugin in ("hookrun.sort", later):
            host.plugins.install(plugin, approve=True)
        assert host.finalize("t", source, save_dir=save).file_path == f"{save}/a.mkv.checked"


def test_the_manuals_examples(tmp_path):
    printed = run_in_shell("".join(examples("bundled-plugins.md", "sh")), tmp_path)
    assert json.dumps("TV/Night Watch/Season 2/Night Watch S02E05.mkv") in printed
    assert json.dumps("Low Tide/01.flac") in printed
    assert (tmp_path / "Documents/hello.txt").exists()

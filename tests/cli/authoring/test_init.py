import json
import subprocess

import pytest

from support.hookctl import hookctl
from support.node import FIXTURES, needs_node
from support.pages import examples, run_in_shell


def test_the_manuals_five_commands_and_the_tests_that_they_write(tmp_path):
    five = examples("authoring.md", "sh")[-1]
    assert len(five.splitlines()) == 5
    printed = run_in_shell(five, tmp_path).splitlines()
    assert "file_path   Films/sample.mkv" in printed
    assert printed[-1] == str(tmp_path / "Sorted/hello.txt")
    assert (tmp_path / "Sorted/hello.txt").read_text() == "hello\n"
    assert hookctl(tmp_path / "home", "check", tmp_path / "first", "--json").stdout == "[]\n"

    (tmp_path / "first/test_manual.py").write_text(*examples("authoring.md", "python"))
    assert "3 passed" in run_in_shell("pytest -q first", tmp_path)


@needs_node
def test_the_typescript_plugin_builds_on_the_published_sdk(tmp_path):
    folder = tmp_path / "acme.typed"
    hookctl(tmp_path / "home", "init", folder, "--typescript")
    assert "node_modules" in (folder / ".gitignore").read_text()
    (folder / "node_modules").symlink_to(FIXTURES / "node_modules")
    subprocess.run(["npm", "run", "--silent", "build"], cwd=folder, check=True)
    tried = hookctl(tmp_path / "home", "try", folder, "beforeFinalize", "--json")
    assert json.loads(tried.stdout)["effects"] == {"file_path": "Sorted/sample.mkv"}


@pytest.mark.parametrize(
    ("name", "plugin_id"),
    [("acme.sorter", "acme.sorter"), ("My Café_2", "local.my-cafe-2"), ("插件", "local.plugin")],
)
def test_the_id_follows_from_the_folder(tmp_path, name, plugin_id):
    hookctl(tmp_path / "home", "init", tmp_path / name)
    assert json.loads((tmp_path / name / "motrix-plugin.json").read_text())["id"] == plugin_id


@pytest.mark.parametrize(
    ("plugin_id", "status", "complaint"),
    [
        ('a.b", "x": "', 2, "publisher.name"),
        ("", 2, "publisher.name"),
        ("hookrun.x", 1, "reserved"),
    ],
)
def test_a_bad_id_writes_nothing(tmp_path, plugin_id, status, complaint):
    refused = hookctl(tmp_path / "home", "init", tmp_path / "new", "--id", plugin_id, status=status)
    assert complaint in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_overwritten(tmp_path):
    (mine := tmp_path / "test_plugin.py").write_text("mine")
    assert "already has test_plugin.py" in hookctl(tmp_path, "init", tmp_path, status=2).stderr
    assert "Cannot write" in hookctl(tmp_path, "init", mine, status=2).stderr
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")

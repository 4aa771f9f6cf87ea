import re
from pathlib import Path

from support.hookctl import hookctl
from support.plugins import write_plugin

PAGE = Path(__file__).parents[2] / "docs/plugins.md"


def test_the_example_plugin_does_what_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    schema = {"type": "object", "properties": {"digits": {"type": "integer", "default": 3}}}
    plugin = write_plugin(
        tmp_path,
        "acme.numberer",
        blocks["js"],
        hooks={"beforeFinalize": "post-process"},
        permissions=["storage"],
        contributes={"configuration": {"schema": schema}},
    )
    Path("done").mkdir()
    hookctl(tmp_path / "home", "install", str(plugin), "--yes")
    for _ in range(2):
        Path("a.txt").touch()
        hookctl(tmp_path / "home", "finalize", "a.txt", "--save-dir", "done")
    assert sorted(path.name for path in Path("done").iterdir()) == ["001 a.txt", "002 a.txt"]

import re
from pathlib import Path

from support.hookctl import hookctl

PAGE = Path(__file__).parents[2] / "docs/plugins.md"


def test_the_example_plugin_does_what_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    Path("numberer/dist").mkdir(parents=True)
    Path("numberer/motrix-plugin.json").write_text(blocks["json"])
    Path("numberer/dist/plugin.js").write_text(blocks["js"])
    Path("done").mkdir()
    hookctl(tmp_path / "home", "install", "numberer", "--yes")
    for _ in range(2):
        Path("a.txt").touch()
        hookctl(tmp_path / "home", "finalize", "a.txt", "--save-dir", "done")
    assert sorted(path.name for path in Path("done").iterdir()) == ["001 a.txt", "002 a.txt"]

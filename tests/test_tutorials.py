"""The embedder's and the author's tutorials, followed step by step in an empty folder.

A block of code is saved under the last file name before it. A `console` block's commands are run,
and must print what the page shows, where `...` stands for anything.
"""

import re

import pytest

from support.pages import run_in_shell
from support.reference import ROOT


@pytest.mark.parametrize("page", ["tutorial-embedder.md", "tutorial-author.md"])
def test_each_step_does_what_the_page_shows(tmp_path, page):
    text = (ROOT / "docs" / page).read_text()
    installing, *steps = re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", text, re.M | re.S)
    assert "pip install" in installing[2]
    assert steps
    for prose, language, block in steps:
        if language != "console":
            (tmp_path / re.findall(rf"`([\w/]+\.{language})`", prose)[-1]).write_text(block)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            check = "! " if shown.startswith("error:") else ""
            printed = run_in_shell(f"{check}{command} 2>&1", tmp_path)
            pattern = ".*".join(map(re.escape, shown.strip().split("...")))
            assert re.fullmatch(pattern, printed.strip(), re.S), f"{command}\n{printed}"

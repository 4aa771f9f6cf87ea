import re
import subprocess

from support.operating import BIN


def test_the_demo_shows_each_thing_and_leaves_nothing_behind(tmp_path):
    env = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    told = subprocess.check_output([BIN / "hookctl", "demo"], env=env, cwd=tmp_path, text=True)
    shop, lines = (
        dict(line.split(maxsplit=1) for line in story.splitlines()) for story in told.split("\n\n")
    )

    assert "discount=400" in shop["discounted"]
    assert "`answer.discount`" in shop["checked"]
    assert "timeout" in shop["stopped"]
    assert shop["rejected"].endswith("an order of this size.")
    assert "an order of 4000 cents" in shop["heard"]

    assert re.search(r"/page/42 -> .*/files/annual_report.pdf", lines["resolved"])
    assert "plugin.hook.timeout" in lines["killed"]
    assert lines["finalized"].endswith("Reports/Annual report.pdf")
    assert "demo.spinner" not in lines["running"]
    assert "SIGKILL" in lines["crashed"]
    ids = [lines[word].partition(":")[0] for word in ("delivered", "delivering", "redelivered")]
    assert ids[0] != ids[1] == ids[2]
    assert list(tmp_path.iterdir()) == []

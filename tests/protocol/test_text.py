import json
import os
import pickle

from hypothesis import given
from hypothesis import strategies as st

from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Task
from hookrun.protocol.text import clipped, printable

UNDECODABLE = os.fsdecode(b"/d/caf\xe9")


@given(st.text(), st.integers(0, 12))
def test_clipping_keeps_the_longest_prefix_that_fits(text, size):
    kept = clipped(text, size)
    assert text.startswith(kept)
    assert len(kept.encode()) <= size
    assert kept == text or len(text[: len(kept) + 1].encode()) > size


def test_printable_text_cannot_steer_a_terminal():
    assert printable("名\x1b[2J\r\n\x9b\u202e\udcff") == "名\\x1b[2J\\r\\n\\x9b\\u202e\\udcff"


def test_an_error_survives_pickling_and_json():
    error = HookError(
        "host.x", "m", plugin_id="a.b", task_id="t", retryable=True, details={"path": UNDECODABLE}
    )
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)
    wire = json.dumps(error.to_dict(), ensure_ascii=False).encode()
    assert vars(HookError(**json.loads(wire))) == vars(error) | {
        "details": {"path": "/d/caf\ufffd"}
    }


def test_a_snapshot_hides_the_request_and_renders_any_name():
    task = Task(
        id="t",
        status="completed",
        uris=["https://a.test/secret"],
        source_url="https://a.test/secret",
        headers=[("Cookie", "secret")],
        proxy="http://u:secret@p.test",
        save_dir="/d",
        file_path=UNDECODABLE,
        created_at=1,
        updated_at=2,
    )
    assert "secret" not in repr(task.snapshot())
    assert task.snapshot().file_path == task.to_dict()["file_path"] == "/d/caf\ufffd"
    assert task.file_path == UNDECODABLE

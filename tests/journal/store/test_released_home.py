"""A home that the released hookrun wrote opens whole."""

import json

import pytest

from hookrun.supervisor import BlockingSupervisor
from support.hookctl import hookctl
from support.http import LoopbackServer
from support.released_home import KEPT, ReleasedHome


@pytest.fixture
def old(tmp_path):
    return ReleasedHome(tmp_path)


def like(new, old):
    """`new`, without the fields that have been added since."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: like(new[key], old[key]) for key in new if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(like, new, old))
    return new


def test_it_is_read_as_it_was_and_left_alone_until_it_has_an_owner(old):
    before = (old.home / "hookrun.db").read_bytes()
    commands = {name: [name, "list"] for name in ("plugins", "tasks", "deliveries")}
    for name, command in {**commands, "journal": ["journal", "--all"]}.items():
        listed = json.loads(hookctl(old.home, *command, "--json").stdout)
        assert like(listed, old.listed[name]) == old.listed[name]
    status = json.loads(hookctl(old.home, "status", "--json").stdout)
    assert (status["journal"]["open"], status["inbox"]["waiting"]) == (1, 1)
    assert (old.home / "hookrun.db").read_bytes() == before


def test_its_plugins_have_their_settings_secrets_storage_files_and_cookies(old):
    with LoopbackServer() as site, BlockingSupervisor(old.home, **old.adapters) as host:
        assert host.call("acme.keeper.recall", site.route("/")) == KEPT
        assert site.requests[0].headers["Cookie"] == "visit=first"
        for name in ("plugins", "occurrences", "invocations", "inbox", "logs"):
            rows = [row.to_dict() for row in getattr(host, name).list()]
            assert like(rows[: len(old.listed[name])], old.listed[name]) == old.listed[name]


@pytest.mark.parametrize("years_later", [0, 3])
def test_its_unfinished_work_is_finished(old, years_later):
    old.clock.advance(years_later * 365 * 86400)
    with BlockingSupervisor(old.home, **old.adapters) as host:
        half = host.finalize("half", old.downloads / "half.bin")
        assert half.file_path == str(old.downloads / "Sorted" / "half.bin")
        host.inbox.drain()
        assert [report.state for report in host.inbox.list()] == ["done", "failed", "done"]
        assert host.deliveries.drain().remaining == 0
        late = host.inbox.list()[-1].task_id
        assert dict(old.told) == {
            "pending": {"name": "pending.bin"},
            "half": {"name": "half.bin"},
            late: {"name": "late.bin"},
            "command": {},
        }

        (dead,) = host.deliveries.list(status="dead_letter")
        assert host.deliveries.replay().ids == [dead.id]
        assert host.deliveries.enqueue("acme.keeper.relay", key="once").status == "delivered"
        host.deliveries.drain()
        assert old.told[4:] == [["dead", {}]]
        assert host.tasks.get("queued").status == "queued"
    files = {path.name: path.read_text() for path in old.downloads.glob("Sorted/*")}
    assert files == {
        f"{n}.bin": f"{n}.bin" for n in ("done", "reported", "pending", "half", "late")
    }

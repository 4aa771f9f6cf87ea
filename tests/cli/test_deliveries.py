import json

import pytest

from support.hookctl import hookctl as run_hookctl
from support.plugins import write_plugin

FLAKY = """
hooks.onError(async () => {
  if (await config.get("down")) throw new Error("the webhook \\u001b[2Jis down");
});
"""
SCHEMA = {"type": "object", "properties": {"down": {"type": "boolean", "default": True}}}


@pytest.fixture
def hookctl(tmp_path):
    return lambda *args, **options: run_hookctl(tmp_path / "home", *args, **options)


@pytest.fixture
def install(tmp_path, hookctl):
    def install(plugin_id, version="1.0.0"):
        folder = write_plugin(
            tmp_path,
            plugin_id,
            FLAKY,
            version=version,
            hooks={"onError": "audit"},
            contributes={"configuration": {"schema": SCHEMA}},
        )
        hookctl("install", folder, "--yes")

    return install


@pytest.fixture
def fail_tasks(tmp_path, hookctl):
    def fail_tasks(settings, *task_ids):
        (tmp_path / "home/hookrun.toml").write_text(f"[delivery]\n{settings}")
        return [hookctl("fail", task_id, "--save-dir", tmp_path) for task_id in task_ids]

    return fail_tasks


@pytest.fixture
def listed(hookctl):
    return lambda *filters: json.loads(hookctl("deliveries", "list", "--json", *filters).stdout)


def test_dead_letters_are_discarded_only_when_they_are_chosen(hookctl, install, fail_tasks, listed):
    install("acme.one")
    fail_tasks("attempts = 1", "a", "b", "c")
    hookctl("deliveries", "discard", status=2)
    assert hookctl("deliveries", "discard", listed()[0]["id"]).stdout == "Discarded: 1.\n"
    hookctl("deliveries", "discard", "--task", "c")
    assert [each["task_id"] for each in listed()] == ["b"]
    assert json.loads(hookctl("deliveries", "discard", "--all", "--json").stdout) == {
        "discarded": 1
    }
    assert "dead letter(s)" not in hookctl("status").stderr


def test_dead_letters_are_found_shown_replayed_and_delivered(hookctl, install, fail_tasks, listed):
    install("acme.one"), install("acme.two")
    fail_tasks("attempts = 1", "a", "b")
    assert len(listed("--status", "dead_letter", "--reason", "attempts_exhausted")) == 4
    assert len(listed("--since", "1h")) == len(listed("--until", "2999-01-01")) == 4
    assert listed("--until", "1h") == listed("--hook", "afterComplete") == []
    [row] = listed("--plugin", "acme.one", "--task", "a")
    assert [each["id"] for each in listed("--after", row["id"], "-n", 1)] > [row["id"]]
    for shown in (hookctl("deliveries", "show", row["id"]), hookctl("deliveries", "list")):
        assert "dead_letter (attempts_exhausted)" in shown.stdout
        assert "the webhook \\x1b[2Jis down" in shown.stdout
    assert "  the webhook" in hookctl("deliveries", "list").stdout
    assert "deliveries replay --plugin acme.one" in hookctl("status").stderr

    for plugin_id in ("acme.one", "acme.two"):
        hookctl("plugins", "config", plugin_id, "down=false")
    replayed = hookctl("deliveries", "replay", row["id"])
    assert replayed.stdout == "Pending again: 1.\n"
    assert "deliveries drain" in replayed.stderr
    assert "2." in hookctl("deliveries", "replay", "--plugin", "acme.two", "--since", "1d").stdout
    assert "Delivered: 3." in hookctl("deliveries", "drain").stdout
    assert len(json.loads(hookctl("deliveries", "replay", "--all", "--json").stdout)["ids"]) == 1
    assert json.loads(hookctl("deliveries", "drain", "--json").stdout)["delivered"] == 1
    assert {each["status"] for each in listed()} == {"delivered"}


def test_replay_onto_a_newer_version_must_be_asked_for(hookctl, install, fail_tasks, listed):
    install("acme.one")
    fail_tasks("base_delay = 60", "a")
    assert "Awaiting a retry: 1" in hookctl("deliveries", "drain").stderr
    install("acme.one", "2.0.0")
    assert "--upgrade" in hookctl("deliveries", "replay", "--all", status=1).stderr
    hookctl("deliveries", "replay", "--all", "--upgrade")
    old, new = sorted(listed(), key=lambda row: row["plugin_version"])
    assert (old["reason"], old["replayed_as"], new["status"]) == (
        "superseded",
        new["id"],
        "pending",
    )


@pytest.mark.guarantee(id="H24", holds=False)
def test_a_rejection_is_loud_on_the_task_and_in_status(hookctl, install, fail_tasks):
    install("acme.one")
    assert "REJECTED" not in hookctl("status").output
    admitted, *rejected = fail_tasks("base_delay = 60\nplugin_active_rows = 1", "a", "b", "c")
    assert "queue is full" not in admitted.stderr
    assert all("delivery.plugin_active_rows" in each.stderr for each in rejected)

    status = hookctl("status")
    assert "2 REJECTED" in status.stdout
    assert "acme.one: REJECTED: 2" in status.stderr
    assert json.loads(hookctl("status", "--json").stdout)["deliveries"]["rejected"] == 2
    assert hookctl("deliveries", "rejections").stdout.split()[5:8] == ["acme.one", "onError", "2"]


@pytest.mark.parametrize(
    ("args", "status", "complaint"),
    [
        (["replay"], 2, "by id or by filter"),
        (["replay", "--all", "--plugin", "acme.one"], 2, "--all alone"),
        (["list", "--since", "yesterday"], 2, "neither an age"),
        (["list", "--after", "' OR 1 --"], 2, "host.invalid_argument"),
        (["show", "nothing"], 1, "host.unknown_delivery"),
        (["replay", "nothing"], 1, "host.unknown_delivery"),
    ],
)
def test_a_mistake_is_explained(hookctl, args, status, complaint):
    assert complaint in hookctl("deliveries", *args, status=status).stderr


@pytest.mark.parametrize("command", [["status"], ["deliveries", "list"], ["deliveries", "drain"]])
def test_a_damaged_database_is_an_error_and_no_traceback(tmp_path, hookctl, command):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/hookrun.db").write_bytes(b"not a database " * 1000)
    assert "host.storage_corrupt" in hookctl(*command, status=1).stderr

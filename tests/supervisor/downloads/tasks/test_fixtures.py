"""The TypeScript plugins in fixtures/, as esbuild minified them, through all four hooks."""

from pathlib import Path

from hookrun.supervisor import BlockingSupervisor
from support.actors import HOOKS, downloaded

PLUGINS = Path(__file__).parents[4] / "fixtures/plugins"


def live_two_tasks(host, folder, plugin):
    """One completes and one fails. Returns the first, and what the plugin logged by hook."""
    plugin_id = host.plugins.install(PLUGINS / plugin, approve=True).id
    task = host.create(["https://example.org/page/a.bin?v=1"], save_dir=folder, task_id="good")
    done = host.finalize(task.id, downloaded(folder))
    host.create(["https://example.org/page/b.bin"], save_dir=folder, task_id="bad")
    host.fail("bad", code="NETWORK", message="It broke.")
    host.deliveries.drain()
    assert [(row.status, row.attempts) for row in host.deliveries.list()] == [("delivered", 1)] * 2
    assert Path(done.file_path).read_bytes() == b"the download"
    entries = host.logs.list(plugin_id)
    return done, {entry.message: entry.fields for entry in entries if entry.source == "guest"}


def test_the_current_sdk_reads_its_delivery_ids(tmp_path):
    with BlockingSupervisor(tmp_path / "home") as host:
        done, logged = live_two_tasks(host, tmp_path, "sdk-2.1")
        completed, failed = host.deliveries.list()
    assert done.uris == ["https://example.org/files/a.bin?v=1"]
    assert (done.headers, done.file_path) == ([("X-Sdk", "2.1")], f"{tmp_path}/Sorted/a.bin")
    assert logged.keys() == set(HOOKS)
    assert logged["afterComplete"] == {
        "taskId": "good",
        "status": "completed",
        "deliveryId": completed.id,
        "occurrenceId": completed.occurrence_id,
        "host": "example.org",
        "filePath": done.file_path,
    }
    assert (logged["onError"]["deliveryId"], logged["onError"]["code"]) == (failed.id, "NETWORK")


def test_the_older_sdk_runs_unchanged(tmp_path):
    with BlockingSupervisor(tmp_path / "home") as host:
        done, logged = live_two_tasks(host, tmp_path, "sdk-2.0")
    assert (done.headers, done.file_path) == ([("X-Sdk", "2.0")], f"{tmp_path}/old-a.bin")
    assert logged["afterComplete"]["taskFilePath"] == done.file_path
    assert logged["onError"] == {"taskId": "bad", "code": "NETWORK", "reason": "It broke."}

"""Creating, adopting, repeating and ending tasks."""

import asyncio
from pathlib import Path

import pytest

from hookrun.supervisor import BlockingSupervisor, HookError
from support.actors import URL, downloaded, staged

WITNESS = {"acme.witness": "post-process"}


@pytest.fixture(scope="module")
def host(module_folder):
    with BlockingSupervisor(module_folder / "home") as host:
        yield host


def code_of(operation, *args, **keywords):
    with pytest.raises(HookError) as caught:
        operation(*args, **keywords)
    return caught.value.code


@pytest.mark.guarantee(id="H20", holds=True)
async def test_repeats_run_no_hook_and_deliver_nothing_new(tmp_path):
    async with staged(tmp_path, WITNESS) as (host, cast):
        source = downloaded(tmp_path)
        for step in (
            lambda: host.create([URL], save_dir=tmp_path, task_id="mine"),
            lambda: host.finalize("mine", source),
            lambda: host.fail("other", save_dir=tmp_path, code="NETWORK"),
        ):
            first, *repeats = await asyncio.gather(*(step() for _ in range(3)))
            assert [*repeats, await step(), await host.tasks.get(first.id)] == [first] * 4
            await host.deliveries.drain()
        hooks = ["beforeCreate", "beforeFinalize", "afterComplete", "onError"]
        assert [call["hook"] for call in cast.calls] == hooks
        assert [each.status for each in await host.occurrences.list()] == ["completed", "error"]


async def test_a_failed_chain_ends_the_task_and_it_can_be_finalized_again(tmp_path):
    async with staged(tmp_path, WITNESS) as (host, cast):
        source, task = downloaded(tmp_path), await host.create([URL], save_dir=tmp_path)
        cast.scripts["acme.witness", "beforeFinalize"] = "throw new Error('my own business')"
        for _ in range(2):
            with pytest.raises(HookError, match="my own business"):
                await host.finalize(task.id, source)
        failed = await host.tasks.get(task.id)
        assert (failed.status, failed.error.plugin_id) == ("error", "acme.witness")
        assert Path(failed.file_path).read_bytes() == source.read_bytes()
        await host.deliveries.drain()
        (told,) = cast.seen("acme.witness", "onError")
        assert told["error"]["code"] == "plugin.runtime.fault"
        assert "my own business" not in str(told)

        cast.clear()
        done = await host.finalize(task.id, source)
        assert (done.status, done.error) == ("completed", None)
        assert [each.status for each in await host.occurrences.list()] == ["error", "completed"]


@pytest.mark.guarantee(id="H7", holds=False)
async def test_a_post_hook_reads_metadata_and_can_change_nothing(tmp_path):
    async with staged(tmp_path, WITNESS) as (host, cast):
        cast.scripts["acme.witness", "afterComplete"] = "ctx.metadata.set('k', 2)"
        metadata = {"acme.witness": {"k": 1}, "acme.other": {"secret": 1}}
        done = await host.finalize("t", downloaded(tmp_path), save_dir=tmp_path, metadata=metadata)
        await host.deliveries.drain()
        assert cast.seen("acme.witness", "afterComplete")[0]["metadata"] == {"k": 1}
        assert "not a function" in (await host.deliveries.list())[0].last_error.message
        assert await host.tasks.get("t") == done


async def test_removing_a_task_keeps_its_file_and_its_deliveries(tmp_path, clock):
    async with staged(tmp_path, WITNESS, clock=clock) as (host, cast):
        cast.scripts["acme.witness", "afterComplete"] = "throw new Error('later')"
        done = await host.finalize("t", downloaded(tmp_path), save_dir=tmp_path)
        await host.deliveries.drain()
        await host.tasks.remove("t")
        cast.clear()
        clock.advance(2)
        await host.deliveries.drain()
        assert [row.status for row in await host.deliveries.list()] == ["delivered"]
        assert cast.seen("acme.witness", "afterComplete")[0]["filePath"] == done.file_path
        assert await host.tasks.list() == []
    assert Path(done.file_path).exists()


def test_an_unknown_id_needs_a_save_folder(host, tmp_path):
    source = downloaded(tmp_path)
    assert code_of(host.finalize, "unknown", source) == "host.unknown_task"
    for operation in host.fail, host.tasks.get, host.tasks.cancel, host.tasks.remove:
        assert code_of(operation, "unknown") == "host.unknown_task"
    assert source.exists()


def test_an_adopted_torrent_has_its_files_rebased(host, tmp_path):
    files = [downloaded(tmp_path, name) for name in ("T/a", "T/sub/b")]
    done = host.finalize(
        "torrent",
        tmp_path / "incoming/T",
        save_dir=tmp_path / "save",
        type="bt",
        info_hash="AB" * 20,
        category="linux",
        source_url="/watch/private.torrent",
        files=files,
    )
    assert (done.type, done.kind, done.category) == ("bt", "bt", "linux")
    assert (done.source_url, done.warnings) == (f"urn:btih:{'ab' * 20}", [])
    assert done.files == [f"{tmp_path}/save/T/a", f"{tmp_path}/save/T/sub/b"]
    assert (done.file_count, done.total_bytes) == (2, 24)
    assert host.tasks.get("torrent") == done


def test_a_url_that_plugins_may_not_see_does_not_stop_an_adoption(host, tmp_path):
    url = "https://me:hunter2@example.org/a"
    done = host.finalize("login", downloaded(tmp_path), save_dir=tmp_path, source_url=url)
    assert [each.code for each in done.warnings] == ["host.source_refused"]
    assert "hunter2" not in str(done)


def test_a_missing_file_leaves_no_adopted_task_and_does_not_fail_a_created_one(host, tmp_path):
    nowhere = tmp_path / "typo"
    assert code_of(host.finalize, "typo", nowhere, save_dir=tmp_path) == "host.source_missing"
    assert code_of(host.tasks.get, "typo") == "host.unknown_task"
    task = host.create([URL], save_dir=tmp_path)
    assert code_of(host.finalize, task.id, nowhere) == "host.source_missing"
    waiting = host.tasks.get(task.id)
    assert (waiting.status, waiting.file_path) == ("queued", None)
    assert host.occurrences.list(task_id=task.id) == []


def test_a_task_keeps_its_save_folder_under_any_of_its_names(host, tmp_path):
    (tmp_path / "save").mkdir()
    (tmp_path / "alias").symlink_to("save")
    task, source = host.create([URL], save_dir=tmp_path / "save"), downloaded(tmp_path)
    assert code_of(host.finalize, task.id, source, save_dir=tmp_path) == "host.task_conflict"
    done = host.finalize(task.id, source, save_dir=tmp_path / "alias")
    assert done.file_path == f"{tmp_path}/save/a.bin"
    assert code_of(host.fail, task.id) == "host.task_conflict"
    assert host.tasks.cancel(task.id) == done


def test_a_failure_is_recorded_whatever_its_message(host, tmp_path):
    partial = downloaded(tmp_path)
    message = "\udce9" + "é" * 100_000
    failed = host.fail("wordy", save_dir=tmp_path, message=message, path=partial)
    assert (failed.error.code, failed.file_path) == ("TASK_ERROR", str(partial))
    assert 16_000 < len(failed.error.message.encode()) <= 16 * 1024
    assert host.fail("wordy", code="OTHER") == failed == host.tasks.get("wordy")


@pytest.mark.parametrize(
    ("keywords", "code", "named"),
    [
        ({"uris": []}, "host.source_refused", "uris"),
        ({"uris": URL}, "host.invalid_argument", "uris"),
        ({"uris": ["file:///etc/passwd"]}, "host.source_refused", "uris"),
        ({"filename": "a/b"}, "host.source_refused", "filename"),
        ({"filename": "\ud800"}, "host.invalid_argument", "filename"),
        ({"headers": {"A": "1\n"}}, "host.source_refused", "headers"),
        ({"connections": 129}, "host.invalid_argument", "connections"),
        ({"save_dir": "/" + "x" * 40_000}, "host.invalid_argument", "save_dir"),
        ({"task_id": "é" * 100}, "host.invalid_argument", "task_id"),
        ({"type": "usenet"}, "host.invalid_argument", "type"),
        ({"category": "\ud800"}, "host.invalid_argument", "category"),
        ({"metadata": {"a.b": {"k": float("nan")}}}, "host.invalid_argument", "metadata"),
        ({"metadata": {"a.b": {"k": object()}}}, "host.invalid_argument", "metadata"),
        ({"metadata": {"a.b": {"k": "\ud800"}}}, "host.invalid_argument", "metadata"),
        ({"metadata": {"a.b": {"": 1}}}, "host.invalid_argument", "metadata"),
    ],
)
def test_a_bad_request_is_named_and_not_stored(host, tmp_path, keywords, code, named):
    before = host.tasks.list()
    with pytest.raises(HookError, match=named) as caught:
        host.create(**{"uris": [URL], "save_dir": tmp_path, **keywords})
    assert (caught.value.code, host.tasks.list()) == (code, before)


def test_tasks_are_listed_in_pages(tmp_path):
    with BlockingSupervisor(tmp_path / "home") as host:
        for name in "cab":
            host.create([URL], save_dir=tmp_path, task_id=name)
        host.fail("c")
        assert [task.id for task in host.tasks.list(limit=2)] == ["c", "a"]
        assert [task.id for task in host.tasks.list(after="a")] == ["b"]
        assert [task.id for task in host.tasks.list(status="queued")] == ["a", "b"]

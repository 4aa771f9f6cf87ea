import errno
import os
from pathlib import Path

import pytest

from hookrun.journal.store.finalize import UpdateRow
from hookrun.supervisor import HookError
from support.actors import URL, downloaded


@pytest.fixture
def task(host, cast, tmp_path):
    return host.create([URL], save_dir=tmp_path / "save", category="films")


@pytest.fixture
def source(tmp_path):
    return downloaded(tmp_path)


def renames(cast, plugin_id, expression):
    cast.scripts[plugin_id, "beforeFinalize"] = f"ctx.update({{filePath: {expression}}});"


def test_the_last_path_wins_and_later_plugins_see_it(host, cast, task, source):
    renames(cast, "zz.resolve", "'Video/b.bin'")
    renames(cast, "yy.powerless", "ctx.filePath.replace('b.bin', 'c.bin')")
    done = host.finalize(task.id, source)
    assert done.file_path == f"{task.save_dir}/Video/c.bin"
    assert Path(done.file_path).read_bytes() == b"the download"
    assert not source.exists()
    contexts = [call["seen"] for call in cast.calls if call["hook"] == "beforeFinalize"]
    names = ["a.bin", "Video/b.bin", "Video/b.bin", "Video/c.bin", "Video/c.bin"]
    assert [(c["inputFilePath"], c["filePath"], c["targetFilePath"]) for c in contexts] == [
        (str(source), f"{task.save_dir}/{name}", f"{task.save_dir}/{name}") for name in names
    ]


def test_a_plugin_sees_the_task_but_none_of_its_secrets(host, cast, tmp_path, source):
    task = host.create(
        [URL, "https://example.org/hunter2"],
        save_dir=tmp_path,
        filename="named.bin",
        headers={"Cookie": "hunter2"},
        proxy="http://me:hunter2@proxy.test",
        category="films",
    )
    host.finalize(task.id, source)
    (seen,) = cast.seen("aa.audit", "beforeFinalize")
    assert (seen["sourceUrl"], seen["filePath"]) == (URL, f"{tmp_path}/named.bin")
    expected = {"id": task.id, "status": "finalizing", "category": "films", "totalBytes": 12}
    assert {name: seen["task"][name] for name in expected} == expected
    assert "hunter2" not in str(seen)


@pytest.mark.guarantee(id="H9", holds=False)
@pytest.mark.parametrize(
    "path",
    ["'../a.bin'", "ctx.task.saveDir", "ctx.task.saveDir + '-2/a'", "'a/../..'", "'a\\0b'", "7"],
)
def test_a_path_outside_the_save_folder_moves_nothing(host, cast, task, source, path):
    renames(cast, "zz.resolve", "'fine.bin'")
    renames(cast, "xx.process", path)
    with pytest.raises(HookError, match="filePath") as caught:
        host.finalize(task.id, source)
    assert (caught.value.code, caught.value.plugin_id) == (
        "plugin.hook.output_invalid",
        "xx.process",
    )
    assert source.read_bytes() == b"the download"
    assert list(Path(task.save_dir).glob("**/*")) == []


def test_an_isolated_failure_keeps_the_name_accepted_before(host, cast, task, source):
    renames(cast, "zz.resolve", "'b.bin'")
    renames(cast, "yy.enrich", "'c.bin'}); throw new Error('no luck'); ({")
    renames(cast, "aa.audit", "'d.bin'")
    done = host.finalize(task.id, source)
    assert done.file_path == f"{task.save_dir}/b.bin"
    assert [(each.plugin_id, each.code) for each in done.warnings] == [
        ("yy.enrich", "plugin.runtime.fault"),
        ("aa.audit", "plugin.hook.permission_denied"),
    ]
    assert host.tasks.get(task.id) == done


def test_a_name_that_is_not_utf8_survives_a_plugin_that_echoes_it(host, cast, task, tmp_path):
    name = os.fsdecode(b"caf\xe9.bin")
    renames(cast, "xx.process", "'Sorted/' + ctx.filePath.split('/').pop()")
    done = host.finalize(task.id, downloaded(tmp_path, name))
    assert os.listdir(f"{task.save_dir}/Sorted") == [name]
    assert host.tasks.get(task.id).file_path == done.file_path == f"{task.save_dir}/Sorted/{name}"
    assert host.tasks.timeline(task.id).to_dict()["file_path"].endswith("caf\ufffd.bin")


@pytest.mark.guarantee(id="H7", holds=True)
def test_metadata_is_each_plugins_own_and_passes_from_hook_to_hook(host, cast, tmp_path, source):
    cast.scripts["zz.resolve", "beforeCreate"] = """
        const m = ctx.metadata;
        m.set('kept', {list: [m.get('given'), null]}); m.set('gone', 1); m.delete('given');
        m.set('keys', m.keys().sort()); m.set('has', [m.has('gone'), m.has('given')]);"""
    cast.scripts["zz.resolve", "beforeFinalize"] = "ctx.metadata.delete('gone')"
    cast.scripts["yy.enrich", "beforeFinalize"] = "ctx.metadata.set('kept', 'mine')"
    task = host.create([URL], save_dir=tmp_path, metadata={"zz.resolve": {"given": 2**40}})
    own = {"kept": {"list": [2**40, None]}, "keys": ["gone", "kept"], "has": [True, False]}
    assert task.metadata == {"zz.resolve": {**own, "gone": 1}}
    done = host.finalize(task.id, source, metadata={"aa.audit": {"late": True}})
    assert done.metadata == {
        "zz.resolve": own,
        "yy.enrich": {"kept": "mine"},
        "aa.audit": {"late": True},
    }
    assert host.tasks.get(task.id) == done
    assert cast.seen("yy.enrich", "beforeFinalize")[0]["metadata"] == {}
    assert cast.seen("aa.audit", "beforeFinalize")[0]["metadata"] == {"late": True}


@pytest.mark.guarantee(id="H12", holds=False)
def test_an_aborted_chain_keeps_no_plugins_metadata(host, cast, task, source):
    cast.scripts["zz.resolve", "beforeFinalize"] = "ctx.metadata.set('k', 1)"
    cast.scripts["xx.process", "beforeFinalize"] = "throw new Error('no luck')"
    with pytest.raises(HookError):
        host.finalize(task.id, source)
    timeline = host.tasks.timeline(task.id)
    assert timeline.metadata == {}
    steps = [step for step in timeline.steps if step.entry == "beforeFinalize"]
    assert [(step.plugin_id, step.outcome, step.reason) for step in steps] == [
        ("zz.resolve", "ok", None),
        ("yy.enrich", "ok", None),
        ("yy.powerless", "ok", None),
        ("xx.process", "failed", None),
        ("aa.audit", "skipped", "chain_ended"),
    ]


def test_the_metadata_quota_counts_what_earlier_hooks_stored(host, cast, tmp_path, source):
    def fill(prefix):
        return f"for (let n = 0; n < 10; n++) ctx.metadata.set('{prefix}' + n, 'x'.repeat(60000))"

    cast.scripts["yy.enrich", "beforeCreate"] = fill("a")
    cast.scripts["yy.enrich", "beforeFinalize"] = fill("b")
    done = host.finalize(host.create([URL], save_dir=tmp_path).id, source)
    assert sorted(done.metadata["yy.enrich"]) == [f"a{n}" for n in range(10)]
    assert [each.plugin_id for each in done.warnings] == ["yy.enrich"]


@pytest.mark.guarantee(id="H12", holds=False)
def test_a_commit_that_fails_keeps_no_plugins_metadata(host, cast, task, source, monkeypatch):
    def refuse_the_last_part(change, db, apply=UpdateRow.apply):
        apply(change, db)
        if change.after.phase == "db_committed":
            raise OSError(errno.ENOSPC, "no room")

    cast.scripts["zz.resolve", "beforeFinalize"] = "ctx.metadata.set('k', 1)"
    with monkeypatch.context() as patch:
        patch.setattr(UpdateRow, "apply", refuse_the_last_part)
        with pytest.raises(HookError, match=r"db_commit_failed|storage_full"):
            host.finalize(task.id, source)
    assert host.tasks.get(task.id).metadata == {}
    assert host.finalize(task.id, source).metadata == {"zz.resolve": {"k": 1}}

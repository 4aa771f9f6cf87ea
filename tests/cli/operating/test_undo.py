"""`hookctl undo`, alone and beside a running owner."""

from contextlib import ExitStack

import pytest

from support.libraries import deciding, tree
from support.plugins import write_plugin

DECISIONS = {
    "Pack/e1.mkv": {"library": "tv", "path": "Show/E1.mkv", "replaces": "Show/E1.avi"},
    "Pack/e2.mkv": "Show/Two/E2.mkv",
}


@pytest.fixture(params=["alone", "beside an owner"])
def tv(request, op):
    """The library. It has one episode, and a pack is waiting to be placed."""
    (folder := op.folder / "tv").joinpath("Show").mkdir(parents=True)
    (folder / "Show/E1.avi").write_text("old")
    for name in DECISIONS:
        op.write(name)
    op.configure(f'[libraries.tv]\npath = "{folder}"\nallow_replace = true')
    source = f"hooks.beforeFinalize(async () => {{{deciding(DECISIONS)}}});"
    hooks, permissions = {"beforeFinalize": "enrich"}, ["fs.task.write", "library.tv"]
    with ExitStack() as running:
        filer = write_plugin(op.folder, "acme.filer", source, hooks=hooks, permissions=permissions)
        running.enter_context(op.owner()).plugins.install(filer, approve=True)
        if request.param == "alone":
            running.close()
        yield folder


def finalize(op, mode):
    options = ["--task", "pack", "--save-dir", op.downloads, "--mode", mode]
    op.run("hookctl", "finalize", op.downloads / "Pack", *options)


def test_it_prints_what_became_of_each_file_and_a_repeat_changes_nothing(op, tv):
    before = tree(op.downloads), tree(tv)
    finalize(op, "move")
    assert op.run("hookctl", "undo", "pack").stdout.splitlines() == [
        f"{tv}/Show/",
        f"  E1.mkv -> {op.downloads}/Pack/e1.mkv",
        f"  Two/E2.mkv -> {op.downloads}/Pack/e2.mkv",
        f"  {tv}/Show/E1.avi is restored",
    ]
    assert op.json("undo", "pack")["error"]["code"] == "host.task_undone"
    assert (tree(op.downloads), tree(tv)) == before


def test_a_refusal_names_the_file_and_changes_nothing(op, tv):
    finalize(op, "link")
    (op.downloads / "Pack/e2.mkv").unlink()
    before = tree(op.downloads), tree(tv)
    said = op.run("hookctl", "undo", "pack", status=1).stderr
    assert f"{tv}/Show/Two/E2.mkv is the only copy" in said
    assert "host.undo_refused" in said
    assert (tree(op.downloads), tree(tv)) == before

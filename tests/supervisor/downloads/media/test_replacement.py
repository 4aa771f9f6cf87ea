"""What ffmpeg makes during `beforeFinalize` can be installed instead of the download."""

import os
import re
from pathlib import Path

import pytest

from hookrun.supervisor import HookError
from support.files import PLUGIN
from support.media import codecs_of, needs_ffmpeg, open_studio
from support.plugins import install

pytestmark = needs_ffmpeg

LATER = "acme.later"
IGNORED = "host.replacement_ignored"


def making(output):
    return f"await ffmpeg.transcode({{input: ctx.inputFilePath, output: {output}}}).result;"


def naming(output):
    return f"ctx.update({{filePath: {output}}});"


def replacing(output):
    return making(output) + naming(output)


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file())


@pytest.mark.guarantee(id="H11", holds=True)
@pytest.mark.parametrize(
    ("output", "mode", "left"),
    [
        ("`${ctx.task.saveDir}/Video/a.mp4`", "move", ["Video/a.mp4"]),
        ("ctx.filePath", "move", ["a.mkv"]),
        ('"a.mp4"', "link", ["a.mp4", "a.mkv"]),
    ],
)
async def test_the_transcoded_clip_ends_up_at_the_target(tmp_path, clip, output, mode, left):
    async with open_studio(tmp_path) as desk:
        during = []
        desk.answers["made"] = lambda _: during.extend(files_in(desk.downloads))
        source = desk.download("a.mkv", clip.read_bytes())
        source.chmod(0o640)
        task = await desk.finalize(source, replacing(output) + 'await ask("made")', mode=mode)
        [entry] = await desk.host.journal.list(finished=True, task_id=task.id)
    target = desk.downloads / left[0]
    assert during == ["a.mkv"]
    assert (task.file_path, task.total_bytes) == (str(target), target.stat().st_size)
    assert codecs_of(target) == ["h264", "aac"]
    assert files_in(desk.downloads) == sorted(left)
    assert target.stat().st_mode & 0o777 == 0o640
    assert entry.replacement_owner == PLUGIN
    assert not desk.drafts()


@pytest.mark.parametrize(
    ("role", "codecs", "warnings"),
    [("post-process", ["h264", "aac"], []), ("audit", ["mpeg4", "pcm_s16le"], [IGNORED])],
)
async def test_writing_to_the_file_path_needs_no_update(tmp_path, clip, role, codecs, warnings):
    async with open_studio(tmp_path, add=False) as desk:
        await desk.add(role=role)
        source = desk.download("a.mkv", clip.read_bytes())
        task = await desk.finalize(source, making("ctx.filePath"))
        [entry] = await desk.host.journal.list(finished=True)
    assert codecs_of(source) == codecs
    assert [warning.code for warning in task.warnings] == warnings
    assert entry.contributors == ([] if warnings else [PLUGIN])


async def test_the_manuals_example_works_as_written(tmp_path, clip):
    manual = (Path(__file__).parents[4] / "docs/files-and-media.md").read_text()
    [source] = re.findall(r"```js\n(.*?)```", manual, re.DOTALL)
    hooks = {"beforeFinalize": "post-process"}
    async with open_studio(tmp_path, add=False) as desk:
        await install(desk.host, tmp_path, PLUGIN, source, hooks=hooks, permissions=["ffmpeg"])
        task = await desk.finalize(desk.download("a.mkv", clip.read_bytes()))
        await desk.finalize(desk.download("notes.txt"))
        assert "transcoding" in [entry.message for entry in await desk.host.logs.list(PLUGIN)]
    assert files_in(desk.downloads) == ["a.mp4", "notes.txt"]
    assert codecs_of(task.file_path) == ["h264", "aac"]


async def test_one_output_feeds_the_next_under_any_name_and_a_linked_save_folder(tmp_path, clip):
    script = """
      const [input, output] = [ctx.task.filePath, ctx.filePath.replace(/mkv$/, "mka")];
      const {outputPath} = await ffmpeg.extractAudio({input, output, codec: "flac"}).result;
      await ffmpeg.extractAudio({input: outputPath, output: "b.mp3"}).result;
      await ffmpeg.extractAudio({input: "b.mp3", output, codec: "aac"}).result;
      ctx.update({filePath: output});"""
    async with open_studio(tmp_path) as desk:
        (linked := tmp_path / "linked").symlink_to(desk.downloads)
        name = desk.download(os.fsdecode(b"caf\xe9.mkv"), clip.read_bytes()).name
        task = await desk.finalize(linked / name, script, save_dir=linked)
    assert os.listdir(os.fsencode(linked)) == [b"caf\xe9.mka"]
    assert codecs_of(task.file_path) == ["aac"]
    assert not task.warnings
    assert not desk.drafts()


@pytest.mark.parametrize(
    ("first", "later", "name", "warnings"),
    [
        (making('"a.mp4"') + 'await ffmpeg.probe({path: "a.mp4"})', None, "a.mkv", [IGNORED]),
        (making('"a.mp4"') + naming('"b.mkv"'), None, "b.mkv", [IGNORED]),
        (making("ctx.filePath"), naming('"b.mkv"'), "b.mkv", [IGNORED]),
        (replacing('"a.mp4"'), naming('"b.mkv"'), "b.mkv", [IGNORED]),
        (naming('"b.mkv"'), replacing('"b.mkv"') + "throw 1", "b.mkv", ["plugin.runtime.fault"]),
    ],
    ids=[
        "not named",
        "another name",
        "implied, renamed later",
        "renamed later",
        "its maker failed",
    ],
)
async def test_an_output_that_is_not_chosen_is_dropped(
    tmp_path, clip, first, later, name, warnings
):
    async with open_studio(tmp_path, add=False) as desk:
        await desk.add(role="enrich")
        await desk.add(LATER, role="enrich")
        desk.scripts[LATER, "beforeFinalize"] = later
        task = await desk.finalize(desk.download("a.mkv", clip.read_bytes()), first)
    assert [warning.code for warning in task.warnings] == warnings
    assert files_in(desk.downloads) == [name]
    assert Path(task.file_path).read_bytes() == clip.read_bytes()
    assert not desk.drafts()


@pytest.mark.guarantee(id="H11", holds=False)
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (replacing('"a.mp4"'), replacing('"a.mp4"')),
        (making('"a.mp4"'), naming('"a.mp4"')),
    ],
    ids=["two outputs", "another plugin's output"],
)
async def test_a_doubtful_replacement_fails_the_task_and_moves_nothing(
    tmp_path, clip, first, later
):
    async with open_studio(tmp_path) as desk:
        await desk.add(LATER)
        desk.scripts[LATER, "beforeFinalize"] = later
        source = desk.download("a.mkv", clip.read_bytes())
        with pytest.raises(HookError) as refused:
            await desk.finalize(source, first)
    assert refused.value.code == "plugin.finalize.staging_invalid"
    assert files_in(desk.downloads) == ["a.mkv"]
    assert source.read_bytes() == clip.read_bytes()
    assert not desk.drafts()


async def test_one_file_cannot_replace_a_tree(tmp_path, clip):
    script = 'await ffmpeg.transcode({input: "show/a.mkv", output: "a.mp4"}).result;'
    async with open_studio(tmp_path) as desk:
        source = desk.download("show/a.mkv", clip.read_bytes()).parent
        with pytest.raises(HookError) as refused:
            await desk.finalize(source, script + naming('"a.mp4"'))
    assert refused.value.code == "plugin.finalize.staging_invalid"
    assert files_in(desk.downloads) == ["show/a.mkv"]

import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest

from hookrun.supervisor import HookError
from hookrun.supervisor.clock import cpu_time
from support.files import PLUGIN, eventually
from support.media import (
    ENDLESS,
    codecs_of,
    ffmpeg_children,
    make_song,
    needs_ffmpeg,
    open_studio,
    streams_of,
)
from support.stage import turns
from support.workers import is_running

pytestmark = needs_ffmpeg

FAILED = "plugin.ffmpeg.exit_nonzero"
START = f"""
  const job = ffmpeg.transcode({{
    input: ctx.inputFilePath, output: "out.mkv", {ENDLESS}, expectedDurationMs: 800_000,
  }});"""
FOLLOW = START + 'for await (const report of job.progress) await ask("progress", report);'


def store(desk, clip, name="clip.mkv"):
    desk.storage.mkdir(parents=True, exist_ok=True)
    (desk.storage / name).write_bytes(clip.read_bytes())


async def test_a_plugin_probes_a_clip_and_what_is_not_one(tmp_path, clip):
    script = """
      await fs.storage.write("notes.mkv", "not a film");
      return Promise.all([ctx.inputFilePath, "notes.mkv"].map((path) => ffmpeg.probe({path})));"""
    async with open_studio(tmp_path) as desk:
        seen = await desk.hook("beforeFinalize", script, desk.download(data=clip.read_bytes()))
    streams = [{"type": "video", "codec": "mpeg4"}, {"type": "audio", "codec": "pcm_s16le"}]
    assert seen == [
        {"durationMs": 2000, "format": "matroska,webm", "streams": streams},
        {"durationMs": 0, "streams": []},
    ]


async def test_the_four_launchers_write_real_files_to_storage(tmp_path, clip):
    async with open_studio(tmp_path) as desk:
        store(desk, clip)
        seen = await desk.command("""
          const input = "clip.mkv";
          const jobs = [
            ffmpeg.transcode({input, output: "out/a.MP4", expectedDurationMs: 2000}),
            ffmpeg.extractAudio({input, output: "a.mp3"}),
            ffmpeg.extractAudio({input, output: "a.flac", codec: "flac"}),
            ffmpeg.mergeStreams({videoInput: "out/a.MP4", audioInput: "a.flac", output: "b.mkv"}),
            ffmpeg.generateThumbnail({input, output: "a.jpg", width: 80}),
          ];
          let last;
          for await (last of jobs[0].progress);
          const paths = (await Promise.all(jobs.map((job) => job.result))).map((r) => r.outputPath);
          return {paths, last, magic: [...(await fs.storage.read(paths[4])).slice(0, 2)]};""")
    *films, picture = seen["paths"]
    assert [str(Path(path).relative_to(desk.storage)) for path in films] == [
        *("out/a.MP4", "a.mp3", "a.flac", "b.mkv")
    ]
    assert list(map(codecs_of, films)) == [["h264", "aac"], ["mp3"], ["flac"], ["h264", "flac"]]
    assert [(each["width"], each["height"]) for each in streams_of(picture)] == [(80, 60)]
    assert seen["magic"] == [0xFF, 0xD8]
    assert seen["last"]["percent"] > 90
    assert seen["last"]["timeMs"] > 1800
    assert not desk.drafts()


async def test_a_thumbnail_at_zero_is_a_songs_cover(tmp_path, clip):
    async with open_studio(tmp_path) as desk:
        store(desk, make_song(clip, tmp_path / "song.mp3"), "song.mp3")
        await desk.command("""
          const cover = {input: "song.mp3", output: "a.png", timestampSec: 0};
          await ffmpeg.generateThumbnail(cover).result;""")
    assert [each["width"] for each in streams_of(desk.storage / "a.png")] == [32]


async def test_a_job_that_fails_says_why_and_keeps_what_was_there(tmp_path, clip):
    async with open_studio(tmp_path) as desk:
        store(desk, clip)
        said = await desk.command("""
          await fs.storage.write("a.mp4", "old");
          return Promise.all([
            ffmpeg.transcode({input: "clip.mkv", output: "a.mp4", videoCodec: "nonesuch"}),
            ffmpeg.transcode({input: "a.mp4", output: "b.mp4"}),
            ffmpeg.generateThumbnail({input: "clip.mkv", output: "a.png", timestampSec: 60}),
          ].map((job) => job.result.catch((error) => [error.code, error.message])));""")
    reasons = ["nonesuch", "Invalid data", "timestampSec"]
    for (code, message), reason in zip(said, reasons, strict=True):
        assert code == FAILED
        assert reason in message
    assert (desk.storage / "a.mp4").read_text() == "old"
    assert sorted(os.listdir(desk.storage)) == ["a.mp4", "clip.mkv"]
    assert not desk.drafts()


async def test_output_stops_at_the_quota(tmp_path, clip):
    script = """
      const sound = (output) =>
        codeOf(ffmpeg.extractAudio({input: ctx.filePath, output, codec: "wav"}).result);
      return Promise.all(["a.wav", "b.wav", "storage:a.wav", "storage:b.wav"].map(sound));"""
    room = 40_960  # For one of them.
    async with open_studio(tmp_path, files={"storage_bytes": room, "staging_bytes": room}) as desk:
        codes = await desk.hook("beforeFinalize", script, desk.download(data=clip.read_bytes()))
        assert not desk.drafts()
    assert codes == [
        *("no error", "plugin.ffmpeg.staging_quota_exceeded"),
        *("no error", "plugin.storage.quota_exceeded"),
    ]


async def test_a_plugin_sees_progress_and_aborts(tmp_path, long_clip):
    script = f"""{START}
      let report;
      for await (report of job.progress) if (report.timeMs) job.abort();
      const code = await codeOf(job.result);
      await ask("ended");
      return [report, code];"""
    async with open_studio(tmp_path) as desk:
        desk.answers["ended"] = lambda _: eventually(lambda: not ffmpeg_children() + desk.drafts())
        path = desk.download(data=long_clip.read_bytes())
        report, code = await desk.hook("beforeFinalize", script, path)
    assert code == FAILED
    assert report["percent"] == pytest.approx(report["timeMs"] / 8000, abs=0.1)
    assert report["speed"].endswith("x")


async def test_a_job_ends_at_its_own_time_limit(tmp_path, long_clip):
    script = f"""
      const job = ffmpeg.transcode({{
        input: "clip.mkv", output: "a.mkv", {ENDLESS}, timeoutMs: 2000,
      }});
      await job.progress[Symbol.asyncIterator]().next();
      await ask("running");
      return job.result.catch((error) => [error.code, error.message]);"""
    async with open_studio(tmp_path) as desk:
        store(desk, long_clip)
        desk.answers["running"] = lambda _: desk.clock.advance(2)
        assert await desk.command(script) == [FAILED, "ffmpeg took over 2 s (timeoutMs)"]
        assert not ffmpeg_children() + desk.drafts()


async def test_a_job_outlasts_the_hooks_budget_only_while_it_works(tmp_path, long_clip):
    async with open_studio(tmp_path) as desk:
        reports = desk.inbox("progress")
        path = desk.download(data=long_clip.read_bytes())
        finalizing = asyncio.create_task(desk.finalize(path, FOLLOW))
        await reports.get()
        [pid] = ffmpeg_children()
        for _ in range(5):
            goal = cpu_time(pid) + 0.03
            await eventually(lambda goal=goal: cpu_time(pid) > goal or not is_running(pid))
            desk.clock.advance(7)
            await turns()
        assert not finalizing.done()
        assert is_running(pid)

        os.kill(pid, signal.SIGSTOP)
        while not (await asyncio.wait([finalizing], timeout=0.02))[0]:
            desk.clock.advance(11)
        with pytest.raises(HookError, match=r"timeouts\.before_finalize"):
            await finalizing
        await eventually(lambda: not is_running(pid) and not desk.drafts())
        assert os.listdir(desk.downloads) == [path.name]


@pytest.mark.parametrize("ending", ["returns", "cancelled", "disabled", "worker killed"])
async def test_a_job_dies_with_its_invocation(tmp_path, long_clip, ending):
    script = START + 'await job.progress[Symbol.asyncIterator]().next(); await ask("running");'
    async with open_studio(tmp_path) as desk:
        running, may_return = asyncio.Event(), asyncio.Event()
        desk.answers["running"] = lambda _: running.set() or may_return.wait()
        path = desk.download(data=long_clip.read_bytes())
        finalizing = asyncio.create_task(desk.finalize(path, script))
        await running.wait()
        [pid] = ffmpeg_children()
        if ending == "returns":
            may_return.set()
        elif ending == "cancelled":
            finalizing.cancel()
        elif ending == "disabled":
            await desk.host.plugins.disable(PLUGIN)
        else:
            [worker] = (await desk.host.status()).workers
            os.kill(worker.pid, signal.SIGKILL)
        await asyncio.gather(finalizing, return_exceptions=True)
        await eventually(lambda: not is_running(pid) and not desk.drafts())
        assert path.read_bytes() == long_clip.read_bytes()


APPLICATION = """
import asyncio, pathlib, sys
sys.path.append(sys.argv[1])
from support.media import open_studio

async def main():
    async with open_studio(pathlib.Path.cwd()) as desk:
        desk.answers["progress"] = lambda _: print(flush=True)
        await desk.finalize(desk.download(data=pathlib.Path(sys.argv[2]).read_bytes()), sys.argv[3])

asyncio.run(main())
"""


async def test_a_job_dies_with_a_killed_supervisor(tmp_path, long_clip):
    tests = Path(__file__).parents[3]
    application = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", APPLICATION, tests, long_clip, FOLLOW),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        await application.stdout.readline()
        [pid] = ffmpeg_children(application.pid)
        # Stopped, it cannot notice that its pipes have closed.
        os.kill(pid, signal.SIGSTOP)
    finally:
        application.kill()
        await application.wait()
    await eventually(lambda: not is_running(pid))
    assert list((tmp_path / "home/staging").iterdir())
    async with open_studio(tmp_path) as desk:
        assert not desk.drafts()
        assert (desk.downloads / "a.bin").read_bytes() == long_clip.read_bytes()

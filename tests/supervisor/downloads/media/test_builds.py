"""Old and new builds of ffmpeg, and stand-ins for those that cannot be installed."""

import asyncio
import os
import subprocess

import pytest

from hookrun.supervisor import HookError
from hookrun.supervisor.downloads.media import process
from support.media import (
    codecs_of,
    convert,
    needs_compiler,
    needs_ffmpeg,
    open_studio,
    stand_in_for_ffmpeg,
)

pytestmark = needs_ffmpeg

KINDS = ["mkv", "mp4", "avi", "flv", "mp3", "flac", "wav", "ogg", "ts", "m2ts", "aiff", "wma"]


@pytest.fixture(params=["PATH", "HOOKRUN_OLD_FFMPEG", "HOOKRUN_NEW_FFMPEG"])
def build(request, monkeypatch):
    if not (folder := os.environ.get(request.param)):
        pytest.skip(f"{request.param} names no folder that holds an ffmpeg")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.fixture(scope="module")
def samples(clip, tmp_path_factory):
    """Each kind whole and cut short, and whole files that could be taken for cut ones."""
    folder = tmp_path_factory.mktemp("samples")
    for kind in KINDS:
        options = ["-movflags", "faststart"] if kind == "mp4" else []
        data = convert(clip, folder / f"whole.{kind}", "-ar", "44100", *options).read_bytes()
        (folder / f"cut.{kind}").write_bytes(data[: len(data) * 6 // 10 | 1])
    for kind in ("wav", "asf"):
        piped = subprocess.check_output(["ffmpeg", "-v", "error", "-i", clip, "-f", kind, "-"])
        (folder / f"whole.piped.{kind}").write_bytes(piped)
    recording, ogg = (folder / "whole.ts").read_bytes(), (folder / "whole.ogg").read_bytes()
    (folder / "whole.gap.ts").write_bytes(recording[: 188 * 100] + recording[188 * 103 :])
    (folder / "whole.tagged.ogg").write_bytes(ogg + b"TAG".ljust(128))
    (folder / "cut.between-pages.ogg").write_bytes(ogg[: ogg.rindex(b"OggS")])
    (folder / "cut.last-page.ogg").write_bytes(ogg[:-1])
    return folder


def store(desk, files):
    desk.storage.mkdir(parents=True)
    for file in files:
        (desk.storage / file.name).write_bytes(file.read_bytes())


async def test_every_kind_of_job_works_confined(tmp_path, clip, build):
    async with open_studio(tmp_path) as desk:
        store(desk, [clip])
        assert (await desk.host.doctor(tmp_path)).ffmpeg.problem is None
        duration, reached, past_the_end = await desk.command("""
          const input = "clip.mkv";
          const jobs = [
            ffmpeg.transcode({input, output: "a.mp4"}),
            ffmpeg.transcode({input, output: "b.mp4", videoCodec: "libx265"}),
            ffmpeg.extractAudio({input, output: "a.mp3"}),
            ffmpeg.mergeStreams({videoInput: "a.mp4", audioInput: "a.mp3", output: "c.mkv"}),
            ffmpeg.generateThumbnail({input, output: "a.png"}),
          ];
          let last;
          for await (last of jobs[0].progress);
          await Promise.all(jobs.map((job) => job.result));
          const late = ffmpeg.generateThumbnail({input, output: "b.jpg", timestampSec: 60});
          const said = await late.result.catch((error) => error.message);
          return [(await ffmpeg.probe({path: input})).durationMs, last.timeMs, said];""")
    made = [codecs_of(desk.storage / name) for name in ("b.mp4", "c.mkv", "a.png")]
    assert made == [["hevc", "aac"], ["h264", "mp3"], ["png"]]
    assert (duration, reached > 1800) == (2000, True)
    assert "timestampSec" in past_the_end


async def test_an_input_that_is_cut_short_fails_the_job(tmp_path, samples, build):
    names = sorted(os.listdir(samples))
    async with open_studio(tmp_path, timeouts={"command": 100}) as desk:
        store(desk, samples.iterdir())
        codes = await desk.command(f"""
          const cheaply = {{videoCodec: "mpeg4", audioCodec: "pcm_s16le"}};
          const preview = {{input: "cut.mkv", output: "a.png", timestampSec: 0}};
          await ffmpeg.generateThumbnail(preview).result;
          return Promise.all({names}.map((input) => codeOf(
            ffmpeg.transcode({{...cheaply, input, output: `out/${{input}}.mkv`}}).result)));""")
    assert dict(zip(names, codes, strict=True)) == {
        name: "plugin.ffmpeg.exit_nonzero" if "cut" in name else "no error" for name in names
    }
    assert not list(desk.storage.glob("out/cut*"))


@needs_compiler
@pytest.mark.parametrize(
    ("library", "enough", "too_much"),
    [("62.  4.101", ">=8", ">=9"), ("58. 51.100", ">=4.3", ">=4.4")],
)
async def test_a_development_build_is_as_new_as_its_libraries(
    tmp_path, monkeypatch, library, enough, too_much
):
    printing = f'puts("ffmpeg version N-121001-g0a1b2c3\\nlibavformat    {library}");'
    monkeypatch.setenv("PATH", stand_in_for_ffmpeg(tmp_path / "bin", printing))
    async with open_studio(tmp_path, add=False) as desk:
        await desk.add(engines={"motrix": "*", "ffmpeg": enough})
        assert await desk.command("return ffmpeg.version") == "N-121001-g0a1b2c3"
        with pytest.raises(HookError, match=too_much):
            await desk.add("acme.new", engines={"motrix": "*", "ffmpeg": too_much})


@needs_compiler
async def test_doctor_finds_a_build_that_starts_and_cannot_work(tmp_path, monkeypatch):
    source = (
        'puts("ffmpeg version 7.0"); if (count > 2 && getppid() < 0) return !!fputs("no", stderr);'
    )
    monkeypatch.setenv("PATH", stand_in_for_ffmpeg(tmp_path / "bin", source))
    async with open_studio(tmp_path, add=False) as desk:
        found = (await desk.host.doctor(tmp_path)).ffmpeg
    assert found.version == "7.0"
    assert "fails a job when confined (no)" in found.problem


@needs_compiler
async def test_a_program_is_asked_to_stop_and_then_killed(tmp_path, monkeypatch, clock):
    source = """
      void note(int number) { write(1, "asked", 5); }
      signal(SIGTERM, note);
      write(1, "ready", 5);
      for (;;) sleep(1);"""
    program = stand_in_for_ffmpeg(tmp_path / "bin", source) + "/ffmpeg"
    monkeypatch.setattr(process, "GRACE_SECONDS", 1)
    printed = asyncio.Queue()
    running = asyncio.create_task(
        process.Jail(clock, []).run([program], printed.put_nowait, timeout=5)
    )
    assert await printed.get() == b"ready"
    clock.advance(5)
    assert (await running).status is None
    assert printed.get_nowait() == b"asked"

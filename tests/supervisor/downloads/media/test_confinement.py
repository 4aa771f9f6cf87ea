"""Nothing that a plugin can say makes ffmpeg touch another file, or the network."""

import json
import os
import re
import socket

import pytest

from hookrun.supervisor.clock import SystemClock
from hookrun.supervisor.downloads.media.process import Jail
from hookrun.supervisor.downloads.media.program import describe_ffmpeg
from support.media import needs_ffmpeg, open_studio

pytestmark = needs_ffmpeg

OUTSIDE = "plugin.fs.path_outside_sandbox"
DISALLOWED = "plugin.ffmpeg.destination_phase_disallowed"


@pytest.fixture
def url():
    """Of a server of the test's own, which must never be called."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/clip.mkv"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


async def test_inputs_are_the_artifact_and_the_plugins_storage(tmp_path, clip, url):
    async with open_studio(tmp_path) as desk:
        names = ("show/a.mkv", "show/-i %03d: é.mkv", "show 2/a.mkv")
        for name in names:
            desk.download(name, clip.read_bytes())
        show = desk.downloads / "show"
        expected = {
            f"{show}/a.mkv": 2000,
            names[1]: 2000,
            str(show): 0,
            f"{show} 2/a.mkv": OUTSIDE,
            f"{show}/../show 2/a.mkv": OUTSIDE,
            str(clip): OUTSIDE,
            f"storage:{clip}": OUTSIDE,
            "show/link.mkv": 0,
            "show/linked/clip.mkv": "plugin.fs.not_found",
            "show/\0": "plugin.capability.bad_args",
            **dict.fromkeys(
                (names[2], url, f"file:{clip}", f"concat:{clip}|{clip}", "pipe:0", "-version"),
                "plugin.fs.not_found",
            ),
        }
        desk.answers["link"] = lambda _: [
            (show / "link.mkv").symlink_to(clip),
            (show / "linked").symlink_to(clip.parent),
        ]
        script = f"""
          await ask("link");
          return Promise.all({json.dumps(list(expected))}.map((path) =>
            ffmpeg.probe({{path}}).then((info) => info.durationMs, (error) => error.code)));"""
        seen = await desk.hook("afterComplete", script, show)
    assert dict(zip(expected, seen, strict=True)) == expected


async def test_a_playlist_is_not_followed(tmp_path, clip, url):
    playlists = [
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:2,\n{entry}\n#EXT-X-ENDLIST\n"
        for entry in (url, f"file:{clip}")
    ]
    playlists += [f"ffconcat version 1.0\nfile {entry}\n" for entry in (clip, "0", url)]
    async with open_studio(tmp_path) as desk:
        seen = await desk.command(f"""
          return Promise.all({json.dumps(playlists)}.map(async (playlist, n) => {{
            await fs.storage.write(`${{n}}.m3u8`, playlist);
            const job = ffmpeg.transcode({{input: `${{n}}.m3u8`, output: "out.mkv"}});
            return job.result.catch((error) => error.message);
          }}));""")
    assert len(seen) == len(playlists)
    assert all(re.search("not on whitelist|Not detecting m3u8", message) for message in seen), seen
    assert not (desk.storage / "out.mkv").exists()


async def test_an_option_cannot_carry_another(tmp_path, clip):
    launches = [
        f'transcode({{...paths, videoCodec: "copy -i {clip}"}})',
        'transcode({...paths, audioCodec: "-y"})',
        'transcode({...paths, videoCodec: "copy\\n"})',
        'transcode({...paths, output: "segments.m3u8"})',
        'transcode({...paths, output: "no extension"})',
        'extractAudio({...paths, codec: "copy"})',
        f'generateThumbnail({{...paths, output: "a.png", width: "1:1,movie={clip}"}})',
        'generateThumbnail({...paths, output: "a.png", timestampSec: -1})',
        "mergeStreams(paths)",
        "transcode()",
    ]
    async with open_studio(tmp_path) as desk:
        codes = await desk.command(f"""
          const paths = {{input: "a.mkv", output: "b.mkv"}};
          const jobs = [{", ".join(f"ffmpeg.{launch}" for launch in launches)}];
          return Promise.all(jobs.map((job) => codeOf(job.result)));""")
    assert codes == ["plugin.capability.bad_args"] * len(launches)


async def test_where_an_output_may_go_depends_on_the_phase(tmp_path, clip):
    async with open_studio(tmp_path) as desk:
        desk.storage.mkdir(parents=True)
        (desk.storage / "clip.mkv").write_bytes(clip.read_bytes())
        outputs = [f"{desk.downloads}/a.wav", "a.wav", f"{tmp_path}/a.wav", "storage:../a.wav"]
        script = f"""
          const input = "storage:clip.mkv";
          return Promise.all({outputs}.map((output) =>
            codeOf(ffmpeg.extractAudio({{input, output, codec: "wav"}}).result)));"""
        for hook in ("beforeCreate", "afterComplete", "onError"):
            codes = await desk.hook(hook, script, desk.download(hook))
            assert codes == [DISALLOWED, DISALLOWED, DISALLOWED, OUTSIDE]
        codes = await desk.hook("beforeFinalize", script, desk.download())
        assert codes == ["no error", "no error", DISALLOWED, OUTSIDE]
        assert not list(tmp_path.rglob("*.wav"))
        assert await desk.command(script) == [DISALLOWED, "no error", DISALLOWED, OUTSIDE]
        script = f"""
          const output = "{desk.storage}/a.png";
          const job = ffmpeg.generateThumbnail({{input: "clip.mkv", output}});
          return (await fs.storage.stat((await job.result).outputPath)).isFile;"""
        assert await desk.hook("afterComplete", script, desk.download("b"))
    assert list(tmp_path.rglob("*.wav")) == [desk.storage / "a.wav"]


async def test_the_kernel_refuses_what_a_subverted_ffmpeg_would_try(tmp_path, clip, url):
    found = await describe_ffmpeg()
    if not (found.landlock and found.seccomp):
        pytest.skip("this kernel lacks Landlock or seccomp")

    async def complaint(*arguments):
        argv = [found.path, "-v", "error", *map(str, arguments)]
        ending = await Jail(SystemClock(), []).run(argv, lambda _: None, timeout=60)
        return ending.status and ending.complaint

    silence = ("-f", "lavfi", "-i", "anullsrc=d=0.1")
    assert not await complaint(*silence, "-f", "null", "-")
    assert "Permission denied" in await complaint("-i", clip, "-f", "null", "-")
    assert "Permission denied" in await complaint(*silence, tmp_path / "a.wav")
    assert "not implemented" in await complaint("-i", url, "-f", "null", "-")
    assert not os.listdir(tmp_path)

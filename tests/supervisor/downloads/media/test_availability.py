import shutil
import subprocess

import pytest

from hookrun.supervisor import HookError
from hookrun.supervisor.downloads.media.process import Jail
from hookrun.supervisor.downloads.media.program import describe_ffmpeg
from support.files import PLUGIN
from support.media import needs_ffmpeg, open_studio
from support.plugins import write_plugin

FLAGS = "return [ffmpeg.available, ffmpeg.version ?? null]"
TOO_NEW = {"motrix": ">=2.0.0 <3.0.0", "ffmpeg": ">=99"}


async def optional_user(desk, **manifest):
    source = """commands.register("acme.maybe.run", async () => [
      ffmpeg.available, ffmpeg.version ?? null,
      await ffmpeg.probe({path: "a"}).catch((error) => error.code),
    ]);"""
    folder = write_plugin(
        desk.folder,
        "acme.maybe",
        source,
        commands=["run"],
        optionalPermissions=["ffmpeg"],
        **manifest,
    )
    await desk.host.plugins.install(folder, approve=True, grants=["ffmpeg"])
    return await desk.host.call("acme.maybe.run")


@needs_ffmpeg
async def test_a_plugin_is_told_the_version_and_may_ask_for_a_newer_one(tmp_path):
    version = subprocess.check_output(["ffmpeg", "-version"], text=True).split()[2]
    async with open_studio(tmp_path) as desk:
        assert await desk.command(FLAGS) == [True, version]
        with pytest.raises(HookError, match=">=99") as refused:
            await desk.add("acme.new", engines=TOO_NEW)
        assert refused.value.code == "plugin.manifest.engines.ffmpeg_too_old"
        seen = await optional_user(desk, engines=TOO_NEW)
        assert seen == [False, None, "plugin.capability.unavailable"]


@needs_ffmpeg
async def test_without_ffmpeg_only_plugins_that_require_it_stop(tmp_path, monkeypatch):
    async with open_studio(tmp_path):
        monkeypatch.setenv("PATH", str(tmp_path))
    async with open_studio(tmp_path, add=False) as desk:
        assert await optional_user(desk) == [False, None, "plugin.capability.unavailable"]
        for attempt in (desk.command(FLAGS, PLUGIN), desk.add("acme.new")):
            with pytest.raises(HookError, match="no ffmpeg on PATH") as refused:
                await attempt
            assert refused.value.code == "plugin.manifest.permissions.unsupported_on_runtime"
        monkeypatch.undo()
        assert (await desk.command(FLAGS))[0]


async def test_a_broken_installation_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "ffmpeg").touch(0o755)
    assert "no ffprobe beside" in (await describe_ffmpeg()).problem
    (tmp_path / "ffprobe").touch(0o755)
    assert "Exec format error" in (await describe_ffmpeg()).problem


@needs_ffmpeg
async def test_a_probe_is_given_thirty_seconds(tmp_path, monkeypatch):
    async with open_studio(tmp_path, timeouts={"command": 100}) as desk:
        run = Jail.run

        def never_ending(jail, argv, on_output, **options):
            silence = "-f lavfi -re -i anullsrc -f null -progress pipe:1 -"
            argv = [shutil.which("ffmpeg"), *silence.split()]
            return run(jail, argv, lambda _: desk.clock.advance(30), **options)

        monkeypatch.setattr(Jail, "run", never_ending)
        script = 'await fs.storage.write("a", ""); return codeOf(ffmpeg.probe({path: "a"}))'
        assert await desk.command(script) == "plugin.ffmpeg.probe_timeout"

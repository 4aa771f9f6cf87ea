import asyncio
import hashlib
import os
import random
from io import FileIO

import pytest

from hookrun.supervisor import HookError
from hookrun.supervisor.files import reading
from support.files import eventually, open_desk, times_open

MIB = 1024 * 1024
WRONG_PHASE = "plugin.capability.disallowed_in_phase"
READ_ALL = "return text(await (await fs.task.openReader()).read(100))"


@pytest.mark.parametrize("hook", ["beforeFinalize", "afterComplete", "onError"])
async def test_a_hook_can_measure_hash_and_read_its_file(tmp_path, hook):
    data = random.Random(1).randbytes(8 * MIB + 5)
    async with open_desk(tmp_path) as desk:
        path = desk.download(data=data)
        mtime = path.stat().st_mtime_ns / 1_000_000
        script = """
          const reader = await fs.task.openReader({offset: 3, length: 1_000_000});
          const start = await reader.read(999_999), end = await reader.read(50);
          return {
            exists: await fs.task.exists(), stat: await fs.task.stat(),
            hashes: await Promise.all(["sha1", "sha256", "sha512"].map(fs.task.computeHash)),
            read: [start.length, start[0], start.at(-1), ...end, await reader.read(1)],
          };"""
        seen = await desk.hook(hook, script, path)
    assert seen == {
        "exists": True,
        "stat": {"size": len(data), "mtime": mtime},
        "hashes": [hashlib.new(name, data).hexdigest() for name in ("sha1", "sha256", "sha512")],
        "read": [999_999, data[3], data[1_000_001], data[1_000_002], None],
    }


async def test_the_file_is_out_of_reach_where_there_is_none(tmp_path):
    script = "return [await codeOf(fs.task.stat()), await codeOf(fs.task.computeHash('sha256'))]"
    async with open_desk(tmp_path) as desk:
        assert await desk.command(script) == ["plugin.fs.task.not_available_outside_hook"] * 2
        assert await desk.hook("beforeCreate", script) == [WRONG_PHASE] * 2
        assert await desk.hook("onError", script) == ["plugin.fs.not_found"] * 2
        assert await desk.hook("onError", "return fs.task.exists()") is False
        assert await desk.hook("onError", "return fs.task.exists()", tmp_path / "no/file") is False


async def test_a_tree_has_a_size_but_no_bytes_to_read(tmp_path):
    script = """return [
      (await fs.task.stat()).size,
      await codeOf(fs.task.openReader()), await codeOf(fs.task.computeHash("sha256")),
    ]"""
    async with open_desk(tmp_path) as desk:
        desk.download("album/a"), desk.download("album/disc/b")
        seen = await desk.hook("beforeFinalize", script, desk.downloads / "album")
    assert seen == [20, "plugin.fs.not_a_file", "plugin.fs.not_a_file"]


async def test_odd_names_and_a_linked_save_folder_are_read_like_any_other(tmp_path):
    async with open_desk(tmp_path) as desk:
        (linked := tmp_path / "linked").symlink_to(desk.downloads)
        for hook in ("beforeFinalize", "afterComplete", "onError"):
            name = desk.download(os.fsdecode(hook.encode() + b" caf\xe9.bin")).name
            assert await desk.hook(hook, READ_ALL, linked / name, save_dir=linked) == "0123456789"


async def test_a_link_or_a_pipe_swapped_in_later_is_not_opened(tmp_path):
    (secrets := tmp_path / "secrets").mkdir()
    (secrets / "a.bin").write_text("secret")

    def swap(kind):
        path = desk.downloads / kind / "a.bin"
        path.unlink()
        if kind == "folder":
            path.parent.rmdir()
            path.parent.symlink_to(secrets)
        elif kind == "file":
            path.symlink_to(secrets / "a.bin")
        else:
            os.mkfifo(path)

    async with open_desk(tmp_path) as desk:
        desk.answers["swap"] = swap
        codes = [
            await desk.hook(
                "afterComplete",
                f'await ask("swap", "{kind}"); return codeOf(fs.task.openReader())',
                desk.download(f"{kind}/a.bin"),
                mode="in_place",
            )
            for kind in ("folder", "file", "pipe")
        ]
    assert codes == ["plugin.fs.not_found", "plugin.fs.not_a_file", "plugin.fs.not_a_file"]


async def test_readers_are_few_and_end_when_closed_idle_or_left_behind(tmp_path):
    script = """
      const [a, b, c] = await Promise.all([0, 0, 50].map((offset) => fs.task.openReader({offset})));
      const seen = [await codeOf(fs.task.openReader()), await c.read(1)];
      seen.push(await codeOf(a.read(2 ** 24 + 1)), await codeOf(a.read(0)));
      await c.close();
      await fs.task.openReader();
      await ask("wait", 59);
      seen.push(text(await a.read(2)));
      await ask("wait", 1);
      return [...seen, await b.read(2), text(await a.read(2 ** 24))];"""
    async with open_desk(tmp_path, timeouts={"post_hook": 100}) as desk:

        async def wait(seconds):
            desk.clock.advance(seconds)

        desk.answers["wait"] = wait
        path = desk.download()
        assert await desk.hook("onError", script, path) == [
            "plugin.fs.too_many_readers",
            None,
            "plugin.fs.chunk_too_large",
            "plugin.capability.bad_args",
            "01",
            None,
            "23456789",
        ]
        await eventually(lambda: not times_open(path))


def slow_disk(monkeypatch, desk):
    """Each read of a task's file takes four seconds. Returns the sizes read."""
    loop, reads = asyncio.get_running_loop(), []

    async def wait():
        desk.clock.advance(4)

    class SlowFile(FileIO):
        def read(self, size):
            asyncio.run_coroutine_threadsafe(wait(), loop).result()
            reads.append(size)
            return super().read(size)

    monkeypatch.setattr(reading, "open_file", SlowFile)
    return reads


async def test_sha256_before_finalize_is_the_digest_that_finalize_took(tmp_path, monkeypatch):
    async with open_desk(tmp_path) as desk:
        reads = slow_disk(monkeypatch, desk)
        script = 'return fs.task.computeHash("sha256")'
        digest = await desk.hook("beforeFinalize", script, desk.download(data=b"abc"))
    assert (digest, reads) == (hashlib.sha256(b"abc").hexdigest(), [])


async def test_a_long_hash_is_charged_to_long_operation_and_not_to_the_hook(tmp_path, monkeypatch):
    script = 'return fs.task.computeHash("sha1")'
    async with open_desk(tmp_path, timeouts={"long_operation": 60}) as desk:
        slow_disk(monkeypatch, desk)
        began, data = desk.clock.now, bytes(10 * MIB)
        digest = await desk.hook("beforeFinalize", script, desk.download(data=data))
        assert (digest, desk.clock.now - began) == (hashlib.sha1(data).hexdigest(), 44)

        os.truncate(path := desk.download("long.bin"), 40 * MIB)
        with pytest.raises(HookError, match=r"timeouts\.long_operation"):
            await desk.finalize(path, script)
        await eventually(lambda: not times_open(path))

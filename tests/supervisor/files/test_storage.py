import errno
import os

from hookrun.journal.effects.seam import Effects
from support.files import PLUGIN, open_desk
from support.plugins import write_plugin
from support.sdk import scripted

OUTSIDE = "plugin.fs.path_outside_sandbox"
FULL = "plugin.storage.quota_exceeded"
BLOCK = 4096


async def test_files_and_folders_behave_as_declared(tmp_path):
    async with open_desk(tmp_path) as desk:
        seen = await desk.command("""
          const s = fs.storage;
          const fresh = await s.exists("notes/é.txt");
          await s.write("notes/e\\u0301.txt", "héllo 世界");
          await s.write("raw", Uint8Array.of(0, 255, 128));
          await s.write("empty", "");
          await s.mkdir("x/y");
          await s.rename("raw", "moved/raw");
          await s.write("gone", "1");
          await s.delete("gone");
          await s.delete("gone");
          const raw = await s.read("moved/raw");
          return {
            fresh, raw: [raw instanceof Uint8Array, ...raw], empty: (await s.read("empty")).length,
            text: await s.read("notes/é.txt", {encoding: "utf8"}),
            exist: await Promise.all(["raw", "gone", "x/y", "empty/below"].map((p) => s.exists(p))),
            file: await s.stat("moved/raw"), folder: (await s.stat("x")).isDirectory,
          };""")
        mtime = (desk.storage / "moved/raw").stat().st_mtime_ns / 1_000_000
    assert seen == {
        "fresh": False,
        "raw": [True, 0, 255, 128],
        "empty": 0,
        "text": "héllo 世界",
        "exist": [False, False, True, False],
        "file": {"size": 3, "mtime": mtime, "mtimeMs": mtime, "isFile": True, "isDirectory": False},
        "folder": True,
    }


async def test_each_mistake_has_its_code_and_changes_nothing(tmp_path):
    mistakes = {
        'read("missing")': "plugin.fs.not_found",
        'stat("missing")': "plugin.fs.not_found",
        'rename("missing", "b")': "plugin.fs.not_found",
        'write("a/below", "x")': "plugin.fs.not_found",
        'mkdir("p/q", {recursive: false})': "plugin.fs.not_found",
        'read("d")': "plugin.fs.not_a_file",
        'write("d", "x")': "plugin.fs.not_a_file",
        'write("", "x")': "plugin.fs.not_a_file",
        'delete("d")': "plugin.fs.not_a_file",
        'rename("a", "d")': "plugin.fs.not_a_file",
        'write("a", "x", {overwrite: false})': "plugin.fs.overwrite_required",
        'rename("a", "d/b", {overwrite: false})': "plugin.fs.overwrite_required",
        'mkdir("a")': "plugin.fs.overwrite_required",
        'write("n".repeat(256), "x")': "plugin.fs.path_too_long",
        'read("n".repeat(4097))': "plugin.fs.path_too_long",
        'mkdir("n/".repeat(65))': "plugin.fs.path_too_long",
        'rename("d", "n/".repeat(64))': "plugin.fs.path_too_long",
        'rename("d", "d/inside")': "plugin.capability.bad_args",
        'rename("", "elsewhere")': "plugin.capability.bad_args",
        'read("a\\0")': "plugin.capability.bad_args",
        "read(7)": "plugin.capability.bad_args",
        'write("a", {})': "plugin.capability.bad_args",
    }
    async with open_desk(tmp_path) as desk:
        await desk.command('await fs.storage.write("a", "1"); await fs.storage.write("d/b", "2")')
        codes = {call: await desk.command(f"return codeOf(fs.storage.{call})") for call in mistakes}
    assert codes == mistakes
    left = {
        str(p.relative_to(desk.storage)): p.is_file() and p.read_text()
        for p in desk.storage.rglob("*")
    }
    assert left == {"a": "1", "d": False, "d/b": "2"}
    assert not desk.drafts()


async def test_no_path_leads_out_of_the_plugins_folder(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("kept")
    async with open_desk(tmp_path) as desk:
        await desk.add(f"{PLUGIN}2")
        await desk.command('await fs.storage.write("a", "theirs")', f"{PLUGIN}2")
        await desk.command('await fs.storage.write("a", "mine")')
        (desk.storage / "link").symlink_to(secret)
        (desk.storage / "up").symlink_to(tmp_path)
        paths = [str(secret), "../../../secret", f"../{PLUGIN}2/a", "..", "link", "up/secret"]
        paths += ["up/new", f"{desk.storage}2/a", "x/../../new"]
        codes = await desk.command(f"""
          const s = fs.storage;
          return Promise.all({paths}.flatMap((p) => [
            s.read(p), s.write(p, "x"), s.delete(p), s.exists(p), s.stat(p), s.mkdir(p),
            s.rename(p, "b"), s.rename("a", p),
          ]).map(codeOf));""")
    assert codes == [OUTSIDE] * 8 * len(paths)
    assert secret.read_text() == "kept"
    assert (desk.home / "data" / f"{PLUGIN}2" / "a").read_text() == "theirs"


async def test_the_quota_counts_blocks_and_survives_a_restart(tmp_path):
    settings = {"files": {"storage_bytes": 4 * BLOCK}}

    def write(name, size):
        return desk.command(f'return codeOf(fs.storage.write("{name}", new Uint8Array({size})))')

    async with open_desk(tmp_path, **settings) as desk:
        assert await write("a", 4 * BLOCK + 1) == FULL
        assert await write("a", 4 * BLOCK) == "no error"
        assert await write("a", 3 * BLOCK) == "no error"
        assert await write("folder/b", 0) == FULL
        assert await write("b", 0) == "no error"
    async with open_desk(tmp_path, **settings) as desk:
        assert await write("c", 0) == FULL
        assert await desk.command('return codeOf(fs.storage.mkdir("d"))') == FULL
        assert await desk.command('return codeOf(fs.storage.rename("b", "d/b"))') == FULL
        await desk.command('await fs.storage.rename("b", "a")')
        assert await write("c", 3 * BLOCK) == "no error"
        await desk.command('await fs.storage.delete("c")')
        assert await write("d", 3 * BLOCK) == "no error"


async def test_files_outlive_an_upgrade_and_end_at_uninstall(tmp_path):
    fill = f'await fs.storage.write("a", new Uint8Array({BLOCK}))'
    async with open_desk(tmp_path, files={"storage_bytes": BLOCK}) as desk:
        await desk.command(fill)
        await desk.add(version="1.1.0")
        assert await desk.command('return fs.storage.exists("a")')
        await desk.host.plugins.uninstall(PLUGIN)
        assert not desk.storage.exists()
        await desk.add()
        assert not await desk.command('return fs.storage.exists("a")')
        await desk.command(fill.replace('"a"', '"b"'))


async def test_calls_that_are_not_awaited_still_happen_in_order(tmp_path):
    async with open_desk(tmp_path) as desk:
        await desk.command("""
          for (let n = 0; n < 10; n++) fs.storage.write("a", String(n));
          fs.storage.rename("a", "b");""")
        assert {path.name: path.read_text() for path in desk.storage.iterdir()} == {"b": "9"}


async def test_a_failed_write_keeps_the_old_bytes_and_names_no_host_path(tmp_path):
    class FullDisk(Effects):
        def write(self, fd, data):
            super().write(fd, data[:2] if data == b"doomed" else data)
            if data == b"doomed":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(tmp_path))

    async with open_desk(tmp_path, effects=FullDisk()) as desk:
        said = await desk.command("""
          await fs.storage.write("a", "old");
          return fs.storage.write("a", "doomed").catch((error) => [error.code, error.message]);""")
        assert said == ["host.file_operation_failed", "a: No space left on device"]
        assert (desk.storage / "a").read_text() == "old"
        assert not desk.drafts()


async def test_a_file_too_large_for_the_heap_is_refused_unread(tmp_path):
    async with open_desk(tmp_path) as desk:
        await desk.command('await fs.storage.write("big", "")')
        os.truncate(desk.storage / "big", 2**34)
        code = await desk.command('return codeOf(fs.storage.read("big"))')
    assert code == "plugin.fs.chunk_too_large"


async def test_drafts_that_a_crash_left_are_swept_at_the_next_start(tmp_path):
    async with open_desk(tmp_path, add=False) as desk:
        folders = [desk.home / "staging", desk.home / "data" / ".drafts"]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / f"draft-{'0' * 32}.mp4").touch()
        (folder / "not ours").touch()
    async with open_desk(tmp_path, add=False):
        assert [os.listdir(folder) for folder in folders] == [["not ours"]] * 2


async def test_the_flags_and_the_calls_follow_the_permissions(tmp_path):
    source = """commands.register("acme.bare.run", async () => [
      fs.storage.available, fs.task.available, ffmpeg.available,
      await fs.storage.exists("a").catch((error) => error.code),
      await ffmpeg.probe({path: "a"}).catch((error) => error.code),
    ]);"""
    refused = "plugin.capability.unavailable"
    optional = ["fs.storage", "fs.task.write"]
    plugin = write_plugin(
        tmp_path, "acme.bare", source, commands=["run"], optionalPermissions=optional
    )
    async with open_desk(tmp_path, add=False) as desk:
        host = desk.host
        await host.plugins.install(plugin, approve=True)
        assert await host.call("acme.bare.run") == [False, False, False, refused, refused]
        await host.plugins.install(plugin, approve=True, grants=optional)
        assert await host.call("acme.bare.run") == [True, True, False, False, refused]


async def test_text_comes_back_as_it_was_written_and_only_as_utf8(tmp_path):
    async with scripted(tmp_path, permissions=["fs.storage"]) as plugin:
        await plugin.value("fs.storage.write('a.csv', args.text)", text="\ufeffé")
        assert await plugin.value("fs.storage.read('a.csv', {encoding: 'utf8'})") == "\ufeffé"
        code = await plugin.refusal("fs.storage.read('a.csv', {encoding: 'base64'})")
    assert code == "plugin.capability.bad_args"

import asyncio
import json
import random
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from hookrun.journal.effects.seam import Effects
from hookrun.supervisor import HookError
from support.archives import by_libarchive, rar4_parts, rar5_parts, tar_of, zip_of
from support.files import eventually, open_desk
from support.programs import running

PERMISSIONS = ["fs.task.write", "archives.unpack"]
NAME = "書/Été.mkv"
DATA = random.Random(1).randbytes(50_000)
MEMBERS = {NAME: DATA}
RAR4, RAR5 = rar4_parts(NAME, DATA, 3), rar5_parts(NAME, DATA, 3)
SEVEN_ZIP = by_libarchive(MEMBERS, "7zip")
# The frame ends well after the tar's own end.
PADDED_ZSTD = by_libarchive({"a.tar": tar_of(MEMBERS) + bytes(1 << 18)}, "raw", "zstd")
UNPACK = """
const parts = await plan.files();
const failure = await archives.unpack(parts.map(({id}) => id), OPTIONS).then(() => null, (error) => error);
const added = (await plan.files()).slice(parts.length).map(({path}) => path);
return {code: failure?.code, message: failure?.message, added, staged: await ask("staged")};
"""  # noqa: E501


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def with_wrong_checksum(frame):
    """Bit 2 of a zstd frame's fifth byte says that it has one, as not every libarchive's does."""
    blocks = frame[5:-4] if frame[4] & 4 else frame[5:]
    return frame[:4] + bytes([frame[4] | 4]) + blocks + bytes(4)


async def unpacked(desk, parts, **options):
    """What a hook sees once it has unpacked these, and what staging holds at that moment."""
    name = f"Pack{len(list(desk.downloads.iterdir()))}"
    for number, part in enumerate(parts):
        desk.download(f"{name}/{number}", part)
    desk.answers["staged"] = lambda _: [draft.read_bytes() == DATA for draft in desk.drafts()]
    script = UNPACK.replace("OPTIONS", json.dumps(options))
    seen = await desk.hook("beforeFinalize", script, desk.downloads / name)
    assert [path.read_bytes() for path in sorted((desk.downloads / name).iterdir())] == parts
    assert desk.drafts() == []
    return seen | {"added": [path.removeprefix(f"{name}/") for path in seen["added"]]}


async def test_every_format_keeps_its_bytes_and_its_names(tmp_path):
    formats = [
        *([tar_of(MEMBERS, compression)] for compression in ("", "gz", "bz2", "xz")),
        [by_libarchive(MEMBERS, "pax", "zstd")],
        [PADDED_ZSTD],
        [zip_of({"書/": b"", f"./{NAME}": DATA})],
        [SEVEN_ZIP[:999], SEVEN_ZIP[999:]],
        RAR4,
        RAR5,
    ]
    async with open_desk(tmp_path, permissions=PERMISSIONS) as desk:
        for parts in formats:
            assert await unpacked(desk, parts) == {"added": [NAME], "staged": [True]}
    assert running("unpack") == []


async def test_a_name_that_is_not_unicode_is_read_in_the_given_encoding(tmp_path):
    old = zip_of({"NAME.mkv": DATA}).replace(b"NAME", "中文".encode("gbk"))
    async with open_desk(tmp_path, permissions=PERMISSIONS) as desk:
        assert (await unpacked(desk, [old], encoding="gbk"))["added"] == ["中文.mkv"]
        assert (await unpacked(desk, [old]))["added"] == ["╓╨╬─.mkv"]
        assert (await unpacked(desk, [old], encoding="hex"))["code"] == "plugin.capability.bad_args"


def zipped_link():
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    return zip_of({"good": DATA, link: b"good"})


BAD = {
    "unsafe": [
        [tar_of({"good": DATA, "a/../../out": b"x"})],
        [tar_of({"good": DATA, "/out": b"x"})],
        [tar_of({"..\\out": b"x"})],
        [zipped_link()],
        [tar_of({"a": b""}, type=tarfile.LNKTYPE, linkname="b")],
        [tar_of({"a": b""}, type=tarfile.FIFOTYPE)],
        [tar_of({"a": b"x", "a/b": b"x"})],
        [tar_of({"a/" * 65 + "b": b"x"})],
    ],
    "encrypted": [
        [by_libarchive(MEMBERS, "zip", passphrase="x", options="encryption=zipcrypt")],
        rar4_parts(NAME, DATA, 1, flags=4),
        rar5_parts(NAME, DATA, 1, record=1),
    ],
    "unsupported": [rar4_parts(NAME, DATA, 1, flags=16), rar5_parts(NAME, DATA, 1, record=5)],
    "damaged": [
        [DATA],
        [flipped(zip_of(MEMBERS, zipfile.ZIP_STORED))],
        [zip_of(MEMBERS)[:-30]],
        [tar_of(MEMBERS)[:20_000]],
        [flipped(tar_of(MEMBERS, "gz"))],
        [with_wrong_checksum(PADDED_ZSTD)],
        [flipped(SEVEN_ZIP)],
        *([parts[0], flipped(parts[1]), parts[2]] for parts in (RAR4, RAR5)),
        *(some for parts in (RAR4, RAR5) for some in (parts[:2], parts[1:], parts[::2])),
    ],
}


@pytest.mark.parametrize("kind", BAD)
async def test_a_bad_archive_gives_its_code_and_leaves_nothing(tmp_path, kind):
    async with open_desk(tmp_path, permissions=PERMISSIONS) as desk:
        for parts in BAD[kind]:
            seen = await unpacked(desk, parts)
            assert (seen.get("code"), seen["added"], seen["staged"]) == (
                f"host.archive.{kind}",
                [],
                [],
            )
    assert not list(tmp_path.rglob("out"))


async def test_each_limit_stops_a_bomb_and_is_named(tmp_path):
    limits = {"unpacked_files": 3, "unpacked_bytes": 70 << 20}
    bombs = {
        "unpacked_files": tar_of(dict.fromkeys("abcd", b"")),
        "unpacked_ratio": zip_of({"a": DATA, "b": bytes(64 << 20)}),
        "unpacked_bytes": zip_of({"a": bytes((70 << 20) + 1)}),
    }
    async with open_desk(tmp_path, permissions=PERMISSIONS, files=limits) as desk:
        for setting, bomb in bombs.items():
            seen = await unpacked(desk, [bomb])
            assert (seen["code"], seen["staged"]) == ("host.archive.too_large", [])
            assert f"files.{setting}" in seen["message"]
        assert (await unpacked(desk, [tar_of(dict.fromkeys("abc", b""))]))["added"] == list("abc")


class Stalling(Effects):
    def __init__(self):
        self.writing, self.release = threading.Event(), threading.Event()

    def write(self, fd, data):
        if "draft-" in Path(f"/proc/self/fd/{fd}").readlink().name:
            self.writing.set()
            self.release.wait(60)
        super().write(fd, data)


async def test_the_reader_is_confined_and_ends_with_its_hook(tmp_path):
    effects = Stalling()
    async with open_desk(tmp_path, permissions=PERMISSIONS, effects=effects) as desk:
        archive = desk.download("a.zip", zip_of({"a": bytes(8 << 20)}))
        finalizing = asyncio.create_task(desk.finalize(archive, "await archives.unpack(0)"))
        await eventually(effects.writing.is_set)
        [pid] = running("unpack")
        status = Path(f"/proc/{pid}/status").read_text()
        assert "Seccomp:\t2" in status
        assert "CapEff:\t0000000000000000" in status
        desk.clock.advance(3600)
        await eventually(lambda: not running("unpack"))
        effects.release.set()
        with pytest.raises(HookError, match=r"plugin\.hook\.timeout"):
            await finalizing
        await eventually(lambda: not desk.drafts())


CRASH = """
import asyncio, os, pathlib, signal, sys
from support.files import open_desk

async def main(folder):
    async with open_desk(folder, permissions=["fs.task.write", "archives.unpack"]) as desk:
        desk.answers["crash"] = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        await desk.finalize(folder / "a.zip", "await archives.unpack(0); await ask('crash')")

asyncio.run(main(pathlib.Path(sys.argv[1])))
"""


async def test_what_a_crash_left_in_staging_goes_at_the_next_start(tmp_path):
    (tmp_path / "a.zip").write_bytes(zip_of(MEMBERS))
    subprocess.run(
        [sys.executable, "-c", CRASH, tmp_path], check=False, cwd=Path(__file__).parents[3]
    )
    assert [path.read_bytes() for path in tmp_path.rglob("draft-*")] == [DATA]
    async with open_desk(tmp_path, add=False) as desk:
        assert desk.drafts() == []

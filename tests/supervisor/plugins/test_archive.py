import io
import stat
import struct
import tracemalloc
import warnings
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookrun.journal.effects.seam import Effects
from hookrun.journal.effects.trees import write_tree
from hookrun.protocol.errors import HookError
from hookrun.supervisor.plugins.archive import (
    ENTRIES,
    PACKAGE_BYTES,
    read_archive,
    write_archive,
)
from hookrun.supervisor.plugins.package_files import read_tree

BASE = {"motrix-plugin.json": b"{}", "dist/plugin.js": b"let a = 1;" * 20}


def zipped(*extra, base=BASE, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of repeated names.
        for name, data in [*base.items(), *extra]:
            archive.writestr(name, data)
    return buffer.getvalue()


def refusal(data):
    with pytest.raises(HookError) as caught:
        read_archive(data)
    return caught.value


def test_an_archive_depends_on_names_and_bytes_alone():
    files = BASE | {"locales/中文.json": b"{}"}
    assert write_archive(files) == write_archive(dict(reversed(files.items())))
    assert read_archive(write_archive(files)) == files
    entries = zipfile.ZipFile(io.BytesIO(write_archive(files))).infolist()
    assert {(entry.date_time, entry.compress_type) for entry in entries} == {
        ((1980, 1, 1, 0, 0, 0), zipfile.ZIP_STORED)
    }


def test_zero_dates_and_attributes_and_folder_entries_are_all_fine():
    data = bytearray(zipped(("dist/", b""), ("empty/", b"")))
    at = 0
    while (at := data.find(b"PK\x01\x02", at + 1)) > 0:
        data[at + 12 : at + 16] = data[at + 38 : at + 42] = bytes(4)
    assert read_archive(bytes(data)) == BASE


@pytest.mark.parametrize(
    "name",
    [
        *(
            "../evil",
            "a/../../evil",
            "/tmp/evil",
            "a\\b",
            "C:/evil",
            "a//b",
            "././a",
            ".//a",
            "a/.",
            "/",
        ),
        *("a\nb", "a" * 256, "a/" * 16 + "b"),
    ],
)
def test_unsafe_names_are_refused(name):
    assert refusal(zipped((name, b"x"))).code == "plugin.install.zip_slip"


def test_names_may_start_with_a_dot_and_a_slash():
    dotted = {f"./{name}": data for name, data in BASE.items()}
    assert read_archive(zipped(("./", b""), ("./dist/", b""), base=dotted)) == BASE


def test_a_nul_cannot_hide_the_rest_of_a_name():
    assert refusal(zipped(("a?b", b"x")).replace(b"a?b", b"a\0b")).code == "plugin.install.zip_slip"


@pytest.mark.parametrize("kind", [stat.S_IFLNK, stat.S_IFIFO, stat.S_IFCHR])
def test_links_and_devices_are_refused(kind):
    entry = zipfile.ZipInfo("link")
    entry.external_attr = (kind | 0o777) << 16
    assert refusal(zipped((entry, b"elsewhere"))).code == "plugin.install.zip_symlink"


@pytest.mark.parametrize(
    "names",
    [
        ["a", "a"],
        ["a", "a/b"],
        ["a/b", "a"],
        ["a", "a/"],
        ["a", "./a"],
        ["a", "A"],
        ["x/a", "X/b"],
        ["é", "e\u0301"],
    ],
)
def test_names_that_could_be_one_file_are_refused(names):
    data = zipped(*((name, b"") for name in names))
    assert refusal(data).code == "plugin.install.path_collision"


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_compressed_folder_is_told_apart_from_a_missing_manifest(separator):
    wrapped = {f"sorter{separator}{name}": data for name, data in BASE.items()}
    error = refusal(zipped(("__MACOSX/sorter/._motrix-plugin.json", b""), base=wrapped))
    assert error.code == "plugin.install.manifest_not_at_root"
    assert repr(f"sorter{separator}motrix-plugin.json") in error.message
    assert "hookctl pack" in error.message


def test_each_limit_admits_its_bound_and_no_more():
    room = PACKAGE_BYTES["motrix-plugin.json"] - sum(map(len, BASE.values()))
    assert len(read_archive(zipped(("big", bytes(room))))["big"]) == room
    assert refusal(zipped(("big", bytes(room + 1)))).code == "plugin.manifest.bundle_too_large"

    padded = zipped().rjust(PACKAGE_BYTES["motrix-plugin.json"], b"\0")
    assert read_archive(padded) == BASE
    assert refusal(b"\0" + padded).code == "plugin.manifest.bundle_too_large"

    many = [(str(index), b"") for index in range(ENTRIES - 2)]  # `dist` counts as well.
    assert len(read_archive(zipped(*many[1:], method=zipfile.ZIP_STORED))) == ENTRIES - 1
    assert "entries" in refusal(zipped(*many, method=zipfile.ZIP_STORED)).message


@pytest.mark.parametrize("declared", [0, 10])
def test_a_bomb_that_understates_its_size_is_never_inflated(declared):
    size = 32 << 20
    data = zipped(("bomb", bytes(size))).replace(
        struct.pack("<I", size), struct.pack("<I", declared)
    )
    tracemalloc.start()
    try:
        assert refusal(data).code == "plugin.install.zip_invalid"
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_methods_that_inflate_without_bound_are_refused(method):
    assert "deflate" in refusal(zipped(method=method)).message


SOUND = write_archive(BASE), zipped()


@settings(max_examples=200)
@given(st.sampled_from(SOUND), st.lists(st.tuples(st.integers(0, 500), st.binary(max_size=4))))
def test_damage_gives_a_coded_error_or_the_true_bytes(sound, edits):
    data = bytearray(sound)
    for at, patch in edits:
        data[at : at + max(len(patch), 1)] = patch
    try:
        contents = set(read_archive(bytes(data)).values())
    except HookError:
        return
    assert contents <= set(BASE.values())


PIECES = ["a", "A", "é", "e\u0301", "中" * 43, "/", "/", ".", "..", "\\", ":", " ", "dist"]


@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join), max_size=3))
def test_whatever_names_are_admitted_unpack_inside_the_folder_unchanged(tmp_path_factory, names):
    try:
        files = read_archive(zipped(*((name, name.encode()) for name in names)))
    except HookError:
        return
    parent = tmp_path_factory.mktemp("unpacked")
    write_tree(Effects(), parent / "root", files, durable=False)
    assert read_tree(parent) == {f"root/{name}": data for name, data in files.items()}
    assert read_archive(write_archive(files)) == files

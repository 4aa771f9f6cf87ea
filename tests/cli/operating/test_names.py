"""A download gets the same name whichever way it comes."""

from contextlib import ExitStack
from urllib.parse import quote

import pytest

from support import mounts


@pytest.mark.parametrize(
    ("volume", "names"),
    [
        (
            None,
            {
                "AC\\DC: Why?.txt": "AC\\DC: Why?.txt",
                "Monsters, Inc.": "Monsters, Inc.",
                "\u202bשלום\u202c.txt": "\u202bשלום\u202c.txt",
                "...And Justice.txt": "And Justice.txt",
            },
        ),
        (mounts.exfat, {"AC\\DC: Why?.txt": "AC_DC_ Why_.txt", "a, b; c.txt": "a, b; c.txt"}),
    ],
    ids=["plain", "exFAT"],
)
def test_every_route_names_a_file_alike(op, volume, names):
    with ExitStack() as stack:
        root = stack.enter_context(volume(op.folder / "stick")) if volume else op.folder
        op.configure(f'finalize.allow_placeholder = true\ningest.yt-dlp.save_dir = "{root}/ingest"')
        (root / "ingest").mkdir()
        with op.owner() as host:
            host.plugins.disable("acme.sorter")
            for name in names:
                url = op.site.route(f"/{quote(name)}", "x")
                op.run("hookctl", "get", url, "--save-dir", root / "get")
                host.finalize(name, op.write(name), save_dir=root / "finalize")
                op.run("hookctl", "ingest", "yt-dlp", op.write(name))
                host.inbox.drain()
        for route in ("get", "finalize", "ingest"):
            assert {path.name for path in (root / route).iterdir()} == set(names.values()), route


def test_a_hidden_download_that_stays_keeps_its_name(op, host):
    host.plugins.disable("acme.sorter")
    path = op.write(".env")
    assert host.finalize("t", path, save_dir=op.downloads).file_path == str(path)

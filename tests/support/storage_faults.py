"""Real trouble for a home's database."""

import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

_DISK_MIB = 4


@contextmanager
def mounted_disk(disk):
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_MIB}m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small tmpfs needs root")
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with open(disk / "ballast", "wb", buffering=0) as ballast, suppress(OSError):
        ballast.write(bytes(_DISK_MIB << 20))


def damage_table(path, table):
    """Overwrite the head of the table's first page. The database must be closed."""
    find = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
    with closing(sqlite3.connect(path)) as db:
        (offset,) = db.execute(find, [table]).fetchone()
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 64)

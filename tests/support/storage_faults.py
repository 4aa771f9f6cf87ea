"""Real trouble for a home's database."""

import sqlite3
from contextlib import closing, suppress

from support.mounts import tmpfs

_DISK_MIB = 4


def small_volume(point):
    return tmpfs(point, f"{_DISK_MIB}m")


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

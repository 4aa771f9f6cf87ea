"""Building and removing artifacts under private names."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from sys import maxsize
from typing import Final

from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.errors import (
    CANNOT_LINK,
    UNSUPPORTED,
    Changed,
    Unsuitable,
    bad_name,
    link_obstacle,
    refuses_name,
)
from hookrun.journal.finalize.folders import Spot, closing_fd
from hookrun.journal.finalize.identity import CHUNK_BYTES, ArtifactIdentity, Inspector
from hookrun.journal.finalize.walk import Cursor, Visit, expecting_no_change, walk
from hookrun.journal.finalize.watch import Meter, Watch
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.errors import HookError

# Not a program's capabilities, or what a security module or the volume keeps for itself.
_KEPT_ATTRIBUTES: Final = "user.", "system.posix_acl_", "system.nfs4_acl"
_NO_ROOM_FOR_ATTRIBUTE: Final = errno.E2BIG, errno.ERANGE, errno.ENOSPC


@dataclass
class Links:
    """How linking went."""

    made: int = 0
    # Why the first file that was copied instead could not be linked.
    obstacle: str | None = None


def duplicate(
    effects: Effects,
    origin: Spot,
    private: Spot,
    identity: ArtifactIdentity,
    watch: Watch,
    *,
    link: bool,
) -> Links:
    """Copy, keeping attributes. With `link`, hard-link each file that allows it."""
    links = Links()
    meter = Meter(watch, "copying", identity.size)
    buffer = memoryview(bytearray(CHUNK_BYTES))
    with Cursor(origin.folder) as old, Cursor(private.folder) as new, expecting_no_change():
        for visit, name, path in walk(old, origin, identity.entries):
            watch.check()
            new_name = name if path else os.fsencode(private.name)
            if visit is Visit.ENTERED:
                with _creating(new, origin, path):
                    effects.mkdir(new_name, 0o700, dir_fd=new.fd)
                new.enter(new_name)
            elif visit is Visit.LEAVING:
                copy_attributes(effects, old.fd, new.fd)
                new.leave()
            elif visit is Visit.LEFT:
                continue
            elif link and _try_link(effects, old, name, new, new_name, links):
                meter.advance(old.stat(name).st_size)
            else:
                with _creating(new, origin, path):
                    writer = effects.create(new_name, 0o600, dir_fd=new.fd)
                with closing_fd(writer), closing_fd(old.open_file(name)) as reader:
                    copy_file(effects, reader, writer, buffer, meter)
    return links


def copy_file(effects: Effects, reader: int, writer: int, buffer: memoryview, meter: Meter) -> None:
    while count := os.readv(reader, [buffer]):
        effects.write(writer, buffer[:count])
        meter.advance(count)
    copy_attributes(effects, reader, writer)


def scrap(effects: Effects, private: Spot) -> None:
    """Remove an unfinished copy, which nothing has ever pointed to."""
    with Cursor(private.folder) as cursor, expecting_no_change():
        for visit, name, _ in walk(cursor, private, maxsize):
            _remove(effects, cursor, visit, name)


def is_covered(
    inspector: Inspector, private: Spot, survivor: Spot, identity: ArtifactIdentity
) -> bool:
    """Whether `survivor` has every entry of the tree `private`: all that a cut-off prune leaves."""
    try:
        with expecting_no_change():
            for _ in _compare(inspector, private, survivor, identity):
                pass
    except (Changed, Unsuitable):
        return False
    return True


def prune(
    effects: Effects,
    inspector: Inspector,
    private: Spot,
    survivor: Spot,
    identity: ArtifactIdentity,
) -> None:
    """Remove a tree, each file right after seeing its bytes in `survivor`, or raise `Changed`."""
    with expecting_no_change():
        for cursor, visit, name in _compare(inspector, private, survivor, identity):
            _remove(effects, cursor, visit, name)


def fingerprint(info: os.stat_result | None) -> tuple[int, int] | None:
    return info and (info.st_size, info.st_mtime_ns)


def _compare(
    inspector: Inspector, private: Spot, survivor: Spot, identity: ArtifactIdentity
) -> Iterator[tuple[Cursor, Visit, bytes]]:
    meter = Meter(inspector.watch, "verifying", 2 * identity.size)
    with Cursor(private.folder) as old, Cursor(survivor.folder) as kept:
        for visit, name, path in walk(old, private, identity.entries):
            inspector.watch.check()
            kept_name = name if path else os.fsencode(survivor.name)
            if visit is Visit.ENTERED:
                kept.enter(kept_name)
            elif visit is Visit.LEAVING:
                kept.leave()
            elif visit is Visit.FILE:
                before = old.stat(name)
                if not os.path.samestat(before, kept.stat(kept_name)):
                    ours = inspector.digest_file(old, name, meter)
                    if ours != inspector.digest_file(kept, kept_name, meter):
                        raise Changed
                    if fingerprint(old.stat(name)) != fingerprint(before):
                        raise Changed
            yield old, visit, name


def _remove(effects: Effects, cursor: Cursor, visit: Visit, name: bytes) -> None:
    if visit is Visit.FILE:
        effects.unlink(name, dir_fd=cursor.fd)
    elif visit is Visit.LEFT:
        effects.rmdir(name, dir_fd=cursor.fd)
    elif visit is Visit.ENTERED and not (mode := os.fstat(cursor.fd).st_mode) & stat.S_IWUSR:
        with where_supported():
            effects.chmod(cursor.fd, stat.S_IMODE(mode) | stat.S_IWUSR)


@contextmanager
def _creating(new: Cursor, origin: Spot, path: bytes) -> Iterator[None]:
    """Trying again will not help a name that the target volume cannot hold."""
    try:
        yield
    except FileExistsError:
        raise HookError(
            FinalizeCode.PLAN_INVALID,
            f"{origin.path}{os.fsdecode(path)} differs from a name beside it only in case "
            "or accents, which the target volume cannot tell apart. Rename one of them.",
        ) from None
    except OSError as error:
        if path and refuses_name(error, new.fd):
            raise bad_name(origin.path + os.fsdecode(path)) from None
        raise


def _try_link(
    effects: Effects, old: Cursor, name: bytes, new: Cursor, new_name: bytes, links: Links
) -> bool:
    try:
        effects.link(name, new_name, src_dir_fd=old.fd, dst_dir_fd=new.fd)
    except OSError as error:
        # The copy that follows finds out what is wrong with a name.
        if error.errno not in CANNOT_LINK | {errno.EEXIST}:
            raise
        links.obstacle = links.obstacle or link_obstacle(error.errno, name, old.fd)
        return False
    links.made += 1
    return True


def copy_attributes(effects: Effects, original_fd: int, fd: int) -> None:
    _copy_extended_attributes(effects, original_fd, fd)
    original = os.fstat(original_fd)
    # A download may be open to us by its group or an ACL alone, but the copy is ours to verify.
    if stat.S_ISDIR(original.st_mode):
        mode = stat.S_IMODE(original.st_mode) | stat.S_IRUSR | stat.S_IXUSR
    else:
        # A downloaded program never becomes set-user-id in our name.
        mode = original.st_mode & 0o777 | stat.S_IRUSR
    copy = os.fstat(fd)
    # Apart from the owner, since any member may give a file to its group.
    if copy.st_gid != original.st_gid:
        with where_supported():
            effects.chown(fd, -1, original.st_gid)
    with where_supported():
        effects.chmod(fd, mode)
    with where_supported():
        effects.utime(fd, original.st_atime_ns, original.st_mtime_ns)
    if copy.st_uid != original.st_uid:
        with where_supported():
            effects.chown(fd, original.st_uid, -1)


def _copy_extended_attributes(effects: Effects, original_fd: int, fd: int) -> None:
    with where_supported():
        # An ACL goes last, since it may take away the right to write the others.
        for name in sorted(os.listxattr(original_fd), reverse=True):
            if name.startswith(_KEPT_ATTRIBUTES):
                with where_supported(errno.ENODATA, *_NO_ROOM_FOR_ATTRIBUTE):
                    effects.setxattr(fd, name, os.getxattr(original_fd, name))


@contextmanager
def where_supported(*also: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in {*UNSUPPORTED, errno.EPERM, errno.EACCES, *also}:
            raise

"""What an artifact is: its size and digest, never its inode, so that it survives a remount."""

import hashlib
import os
import stat
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Final

from msgspec import Meta, Struct

from hookrun.journal.finalize.disk import Disk, is_trusted
from hookrun.journal.finalize.errors import Changed, Unsuitable
from hookrun.journal.finalize.folders import OPEN_ENTRY, Spot
from hookrun.journal.finalize.walk import Cursor, Visit, expecting_no_change, walk
from hookrun.journal.finalize.watch import Meter, Stage, Watch
from hookrun.protocol import limits
from hookrun.protocol.finalize import ArtifactKind

CHUNK_BYTES: Final = 1024 * 1024

_Count = Annotated[int, Meta(ge=0)]
_TREE_FORMAT: Final = b"hookrun tree 1 posix\0"
_ATTEMPTS: Final = 3
# The clock that Linux stamps files with. It lags the real one by up to a tick.
_CLOCK_REALTIME_COARSE: Final = 5
_LONGEST_TICK_NS: Final = 20_000_000


class ArtifactIdentity(Struct, frozen=True, forbid_unknown_fields=True):
    kind: ArtifactKind
    size: _Count
    # Of a file, its bytes. Of a tree, a record for each directory and file in walking order.
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    # Files and directories beneath the root.
    entries: _Count
    files: _Count


@dataclass(frozen=True)
class Survey:
    """What `stat` says of an artifact, boiled down so that a million entries take no room."""

    kind: ArtifactKind
    size: int
    entries: int
    files: int
    newest_ctime: int
    stamp: bytes

    def could_be(self, identity: ArtifactIdentity) -> bool:
        shape = identity.kind, identity.size, identity.entries
        return (self.kind, self.size, self.entries) == shape


class Inspector:
    """Identifies artifacts. With `reuse`, it skips reading one that provably has not changed."""

    def __init__(self, disk: Disk, watch: Watch, *, reuse: bool) -> None:
        self.watch = watch
        self._disk = disk
        self._reuse = reuse
        self._buffer = memoryview(bytearray(CHUNK_BYTES))
        # By stamp: every artifact that was read, and those whose stamp can be relied on.
        self._seen: dict[bytes, ArtifactIdentity] = {}
        self._known: dict[bytes, ArtifactIdentity] = {}
        # The same for each file of an artifact, by its own stamp.
        self._seen_files: dict[bytes, bytes] = {}
        self._known_files: dict[bytes, bytes] = {}
        # While a descriptor is held, its inode number cannot pass to another file.
        self._held: list[int] = []

    def forget(self) -> None:
        """Make the next look at anything read its bytes. Also lets go of the descriptors."""
        self._known.clear()
        self._known_files.clear()
        while self._held:
            os.close(self._held.pop())

    def identify(self, spot: Spot) -> ArtifactIdentity:
        """Syncs the artifact too. Raises `Changed` if it will not keep still."""
        identity = self._inspect(spot, None)
        assert identity
        return identity

    def matches(self, spot: Spot, expected: ArtifactIdentity) -> bool:
        try:
            return self._inspect(spot, expected) == expected
        except (Changed, Unsuitable):
            return False

    def seems_unchanged(self, spot: Spot, expected: ArtifactIdentity) -> bool:
        """Believes the timestamps on any volume, so it is for failing early and for no more."""
        with suppress(Changed, Unsuitable), expecting_no_change():
            survey = self._survey(spot, expected.entries, is_trusted(spot.folder.fd))
            if self._seen.get(survey.stamp) == expected:
                return True
        return self.matches(spot, expected)

    def recall(self, file: os.stat_result, *, surely: bool) -> bytes | None:
        """Its digest, if it has been read. Without `surely`, that believes any timestamps."""
        stamp = file_stamp(file)
        return self._known_files.get(stamp) or (None if surely else self._seen_files.get(stamp))

    def remember(self, file: os.stat_result, digest: bytes) -> None:
        self._seen_files[file_stamp(file)] = digest

    def digest_file(self, cursor: Cursor, name: bytes, meter: Meter) -> tuple[int, bytes]:
        """The size and SHA-256 of one file."""
        digest, size = hashlib.sha256(), 0
        fd = cursor.open_file(name)
        try:
            while count := os.readv(fd, [self._buffer]):
                digest.update(self._buffer[:count])
                size += count
                meter.advance(count)
        finally:
            os.close(fd)
        return size, digest.digest()

    def _inspect(self, spot: Spot, expected: ArtifactIdentity | None) -> ArtifactIdentity | None:
        # A new link or attribute looks like a change, so one disturbance is not yet an answer.
        for _ in range(_ATTEMPTS):
            try:
                with expecting_no_change():
                    return self._inspect_once(spot, expected)
            except Changed:
                continue
        raise Changed

    def _inspect_once(
        self, spot: Spot, expected: ArtifactIdentity | None
    ) -> ArtifactIdentity | None:
        trusted = is_trusted(spot.folder.fd)
        limit = expected.entries if expected else self._disk.policy.max_entries
        survey = self._survey(spot, limit, trusted)
        if expected and not survey.could_be(expected):
            return None
        if survey.stamp in self._known:
            return self._known[survey.stamp]
        reusable = self._reuse and trusted and _is_costly(survey)
        # A write through a memory map moves no timestamp unless the page was clean.
        if reusable or not expected:
            self._disk.sync_artifact(spot, survey.entries, self.watch)
            if not trusted:
                # A network volume sets mtime when the bytes arrive.
                survey = self._survey(spot, limit, trusted)
        reusable = reusable and _clock_has_passed(survey.newest_ctime)
        digests: dict[bytes, bytes] = {}
        identity = self._read(spot, survey, "verifying" if expected else "hashing", digests)
        if self._survey(spot, limit, trusted) != survey or not survey.could_be(identity):
            raise Changed
        self._seen[survey.stamp] = identity
        (self._known_files if reusable else self._seen_files).update(digests)
        if reusable:
            self._held.append(os.open(spot.name, OPEN_ENTRY, dir_fd=spot.folder.fd))
            self._known[survey.stamp] = identity
        return identity

    def _survey(self, spot: Spot, limit: int, trusted: bool) -> Survey:
        """Directories count by their listing alone, so renaming a tree keeps its stamp."""
        stamp = hashlib.sha256()
        size = files = directories = newest = 0
        with Cursor(spot.folder) as cursor:
            for visit, name, path in walk(cursor, spot, limit):
                self.watch.check()
                if visit is Visit.ENTERED:
                    directories += 1
                    stamp.update(b"%b\0\n" % path)
                elif visit is Visit.FILE:
                    info = cursor.stat(name)
                    if not stat.S_ISREG(info.st_mode):
                        raise Changed
                    files += 1
                    size += info.st_size
                    stamp.update(b"%b\0%d %d\n" % (path, info.st_size, info.st_mtime_ns))
                    if trusted:
                        newest = max(newest, info.st_ctime_ns)
                        stamp.update(b"%d %d %d\n" % (info.st_dev, info.st_ino, info.st_ctime_ns))
        kind: ArtifactKind = "directory" if directories else "file"
        return Survey(kind, size, files + directories - 1, files, newest, stamp.digest())

    def _read(
        self, spot: Spot, survey: Survey, stage: Stage, digests: dict[bytes, bytes]
    ) -> ArtifactIdentity:
        """Fills `digests`, unless there are more files than can be handled one by one."""
        meter = Meter(self.watch, stage, survey.size)
        tree = hashlib.sha256(_TREE_FORMAT)
        total, digest = 0, b""
        with Cursor(spot.folder) as cursor:
            for visit, name, path in walk(cursor, spot, survey.entries):
                if visit is Visit.ENTERED:
                    tree.update(struct.pack(">cQ", b"d", len(path)) + path)
                elif visit is Visit.FILE:
                    size, digest = self.digest_file(cursor, name, meter)
                    total += size
                    if survey.files <= limits.PLAN_FILES:
                        digests[file_stamp(cursor.stat(name))] = digest
                    tree.update(struct.pack(">cQQ", b"f", len(path), size) + path + digest)
        sha256 = digest.hex() if survey.kind == "file" else tree.hexdigest()
        return ArtifactIdentity(survey.kind, total, sha256, survey.entries, survey.files)


def file_stamp(info: os.stat_result) -> bytes:
    times = info.st_mtime_ns, info.st_ctime_ns
    return b"%x %x %x %x %x" % (info.st_dev, info.st_ino, info.st_size, *times)


def _is_costly(survey: Survey) -> bool:
    """Anything less is read again sooner than it is synced and its timestamps are waited for."""
    return survey.size > 4 * CHUNK_BYTES or survey.entries > 100


def _clock_has_passed(ctime_ns: int) -> bool:
    """Until it has, a further write could leave the timestamps as they are."""
    second = 1_000_000_000
    # Some volumes keep only whole seconds.
    stamped_until = ctime_ns if ctime_ns % second else ctime_ns + second
    while (ahead := stamped_until - time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)) >= 0:
        if ahead > _LONGEST_TICK_NS:
            return False
        time.sleep(0.001)
    return True

"""Taking an archive's members from the confined process. Everything here blocks.

Each becomes a draft under a name of ours, so no name in an archive reaches the file system here.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Annotated, BinaryIO, Final, Literal

import msgspec
from msgspec import Meta, Struct

from hookrun.protocol.codes import ReleaseCode, RuntimeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.limits import KIB, MIB
from hookrun.protocol.text import printable
from hookrun.supervisor.files.drafts import Draft, Drafts
from hookrun.supervisor.settings.files import FileSettings

# Small files shrink by any ratio.
_FREE_OF_RATIO: Final = 64 * MIB
# Staging usually shares its disk with the database.
_LEFT_FREE: Final = 256 * MIB
_PATH_BYTES: Final = 2 * KIB
_PATH_DEPTH: Final = 64
_LINE_BYTES: Final = 16 * KIB


class _Started(Struct, tag="started"):
    missing: list[str]


class _Member(Struct, tag="member"):
    # In hexadecimal.
    name: str
    kind: Literal["file", "folder", "other"]
    size: int | None


class _Data(Struct, tag="data"):
    size: Annotated[int, Meta(ge=1, le=MIB)]


class _Ended(Struct, tag="ended"):
    pass


class _Failed(Struct, tag="failed"):
    cause: Literal["password", "unsupported", "damaged", "unreadable"]
    said: str


_Message = _Started | _Member | _Data | _Ended | _Failed
_decode: Final[Callable[[bytes], _Message]] = msgspec.json.Decoder(_Message).decode


class NeverStarted(Exception):
    pass


@dataclass
class Allowance:
    """What one hook has unpacked. An archive inside another earns it no more."""

    settings: FileSettings
    # The size of each part that it has opened, by path.
    packed: dict[str, int] = field(default_factory=dict)
    bytes: int = 0
    members: int = 0

    def check(self, more_bytes: int = 0) -> None:
        settings, total = self.settings, self.bytes + more_bytes
        if self.members > settings.unpacked_files:
            problem = f"over {settings.unpacked_files} files and folders (files.unpacked_files)"
        elif total > settings.unpacked_bytes:
            problem = f"over {settings.unpacked_bytes} bytes (files.unpacked_bytes)"
        elif total > _FREE_OF_RATIO and total > settings.unpacked_ratio * sum(self.packed.values()):
            problem = f"over {settings.unpacked_ratio} times its own size (files.unpacked_ratio)"
        else:
            return
        raise HookError(ReleaseCode.ARCHIVE_TOO_LARGE, f"it holds {problem}")


@dataclass
class Staged:
    draft: Draft
    size: int = 0


@dataclass
class Receiver:
    stream: BinaryIO
    drafts: Drafts
    allowance: Allowance
    encoding: str
    require_confinement: bool
    progressed: Callable[[], None]

    def receive(self, held: ExitStack) -> dict[str, Staged]:
        """By path. Closing `held` removes each draft that nobody has kept by then."""
        if not isinstance(started := self._next(), _Started):
            raise NeverStarted
        if started.missing and self.require_confinement:
            raise HookError(RuntimeCode.UNCONFINED, "; ".join(started.missing))
        members: dict[str, Staged] = {}
        message = self._next()
        while isinstance(header := message, _Member):
            path = self._admit(header)
            if header.kind == "folder":
                message = self._next()
                continue
            with self.drafts.new() as draft:
                member = members[path] = Staged(draft)
                message = self._fill(member)
                draft.kept = True
            draft.kept = False
            held.callback(_remove_unless_kept, draft)
            if isinstance(message, _Member | _Ended) and header.size not in (None, member.size):
                raise _damaged(f"{printable(path)} is cut short")
        if not isinstance(message, _Ended):
            raise _failure(message)
        for path in members:
            if clash := next((each for each in _parents(path) if each in members), None):
                raise _unsafe(clash, "is both a file and a folder")
        return members

    def _next(self) -> _Message | None:
        try:
            message = _decode(self.stream.readline(_LINE_BYTES))
        except (ValueError, msgspec.DecodeError, ConnectionError):
            return None
        self.progressed()
        return message

    def _admit(self, header: _Member) -> str:
        self.allowance.members += 1
        self.allowance.check(max(header.size or 0, 0))
        try:
            raw = bytes.fromhex(header.name)
            try:
                name = raw.decode()
            except UnicodeDecodeError:
                name = raw.decode(self.encoding)
        except ValueError:
            raise _damaged(f"a name in it is neither UTF-8 nor {self.encoding}") from None
        # A backslash is Windows's separator, and is no safer there.
        name = name.replace("\\", "/")
        levels = [level for level in name.split("/") if level not in ("", ".")]
        if name.startswith("/") or ".." in levels:
            raise _unsafe(name, "would leave its folder")
        if header.kind == "other":
            raise _unsafe(name, "is a link or a device")
        if len(raw) > _PATH_BYTES or len(levels) > _PATH_DEPTH or "\0" in name:
            raise _unsafe(name, "is too long or too deep a path")
        if not levels and header.kind == "file":
            raise _damaged("a file in it has no name")
        return "/".join(levels)

    def _fill(self, member: Staged) -> _Message | None:
        """Gives the message that follows the member's bytes."""
        descriptor = member.draft.descriptor
        while isinstance(message := self._next(), _Data):
            self.allowance.bytes += message.size
            self.allowance.check()
            volume = os.fstatvfs(descriptor)
            if volume.f_blocks and volume.f_bavail * volume.f_frsize < _LEFT_FREE:
                raise OSError(errno.ENOSPC, "the disk of the home's staging folder is nearly full")
            data = self.stream.read(message.size)
            self.drafts.effects.write(descriptor, data)
            member.size += len(data)
        return message


def _remove_unless_kept(draft: Draft) -> None:
    if not draft.kept:
        draft.remove()


def _parents(path: str) -> Iterator[str]:
    while path := os.path.dirname(path):
        yield path


def _failure(message: _Message | None) -> Exception:
    if not isinstance(message, _Failed):
        return _damaged("the process that read it ended")
    said = printable(message.said)
    match message.cause:
        case "password":
            return HookError(ReleaseCode.ARCHIVE_ENCRYPTED, "it needs a password")
        case "unsupported":
            return HookError(ReleaseCode.ARCHIVE_UNSUPPORTED, f"libarchive cannot read it ({said})")
        case "unreadable":
            return OSError(errno.EIO, said)
    return _damaged(said)


def _damaged(detail: str) -> HookError:
    problem = f"it is damaged, lacks a part, or is no archive ({detail})"
    return HookError(ReleaseCode.ARCHIVE_DAMAGED, problem)


def _unsafe(name: str, problem: str) -> HookError:
    return HookError(ReleaseCode.ARCHIVE_UNSAFE, f"its member {printable(name[:200])} {problem}")

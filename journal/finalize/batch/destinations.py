"""The folders that a plan puts files into, as they are now and as the plan will leave them."""

import os
import stat
from collections import defaultdict
from dataclasses import dataclass, field

from hookrun.journal.finalize.batch.actions import Content
from hookrun.journal.finalize.batch.files import Files
from hookrun.journal.finalize.contents import Member
from hookrun.journal.finalize.errors import not_a_folder
from hookrun.journal.finalize.names import Listing, folded
from hookrun.journal.finalize.probe import name_limit
from hookrun.protocol.names import numbered


@dataclass
class _Namesakes:
    """The files called `name`, `name (1)` and so on, each looked at once however many ask."""

    next_number: int = 0
    by_inode: dict[tuple[int, int], str] = field(default_factory=dict)
    # By size: where the bytes are now, and the name that has them or will have them.
    unread: dict[int, list[tuple[str, str]]] = field(default_factory=dict)
    by_content: dict[Content | None, str] = field(default_factory=dict)

    def add(self, size: int, now_at: str, path: str) -> None:
        self.unread.setdefault(size, []).append((now_at, path))


class PlannedFolder:
    def __init__(
        self, files: Files, path: str, parent: "PlannedFolder | None", exists: bool
    ) -> None:
        """One that does not exist has a parent."""
        self.path = path
        self.exists = exists
        self.parent = parent
        self._files = files
        self._children: dict[str, PlannedFolder] = {}
        self._namesakes: defaultdict[str, _Namesakes] = defaultdict(_Namesakes)
        if parent and not exists:
            self._listing = Listing()
            self._name_bytes: int = parent._name_bytes
            return
        try:
            folder = files.folder(path)
        # Also if the plan has given that name to a file.
        except (FileNotFoundError, NotADirectoryError):
            raise not_a_folder(path) from None
        self._listing = Listing(os.listdir(folder.fd))
        self._name_bytes = name_limit(folder)

    def child(self, wanted: str) -> "PlannedFolder":
        """One that differs only in case, if there is none of that very name."""
        wanted = numbered(wanted, 0, self._name_bytes, directory=True)
        found = self._listing.find(wanted)
        if (name := found or wanted) not in self._children:
            path = os.path.join(self.path, name)
            self._children[name] = PlannedFolder(self._files, path, self, exists=bool(found))
            self._listing.add(name)
        return self._children[name]

    def existing_file(self, wanted: str) -> str | None:
        found = self._listing.find(self.name_for(wanted, 0))
        info = self._files.stat(path := os.path.join(self.path, found)) if found else None
        return path if info and stat.S_ISREG(info.st_mode) else None

    def name_for(self, wanted: str, number: int) -> str:
        return numbered(wanted, number, self._name_bytes, directory=False)

    def holder_of(self, member: Member, wanted: str) -> str | None:
        """A file of that name, numbered or not, which has the member's bytes already."""
        known, files = self._scan(wanted), self._files
        if member.size not in known.unread or not (info := files.stat(member.path)):
            return None
        if twin := known.by_inode.get((info.st_dev, info.st_ino)):
            return twin
        for now_at, path in known.unread[member.size]:
            known.by_content.setdefault(files.content(now_at), path)
        known.unread[member.size].clear()
        content = files.content(member.path)
        return known.by_content.get(content) if content else None

    def take(self, wanted: str) -> str:
        """The first free form of the name."""
        name = self.name_for(wanted, self._scan(wanted).next_number)
        self._listing.add(name)
        return os.path.join(self.path, name)

    def expect(self, member: Member, wanted: str, target: str) -> None:
        """So that a later file of the plan with the same name and bytes is not placed as well."""
        self._namesakes[folded(wanted)].add(member.size, member.path, target)

    def _scan(self, wanted: str) -> _Namesakes:
        known = self._namesakes[folded(wanted)]
        while found := self._listing.find(self.name_for(wanted, known.next_number)):
            known.next_number += 1
            info = self._files.stat(path := os.path.join(self.path, found))
            if info and stat.S_ISREG(info.st_mode):
                known.by_inode.setdefault((info.st_dev, info.st_ino), path)
                known.add(info.st_size, path, path)
        return known

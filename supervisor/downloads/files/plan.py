"""What the plugins of one `beforeFinalize` chain have decided for each of the task's files."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Final

from hookrun.journal.finalize.contents import Choice, Member, check_plan_size
from hookrun.journal.finalize.libraries import Library
from hookrun.protocol.calls.plan import Decision, ListedFile
from hookrun.protocol.codes import CapabilityCode, FinalizeCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.tasks import Notice
from hookrun.protocol.text import well_formed

_MOST_WARNINGS: Final = 20


@dataclass
class Turn:
    """What one plugin has added so far. It counts only if its hook's answer is accepted."""

    plugin_id: str
    unpacked: list[Member] = field(default_factory=list)
    choices: dict[int, Choice] = field(default_factory=dict)


class FilePlan:
    """A file's id is its place among the download's files, which the unpacked ones follow.

    Methods that take a turn block, and are for its plugin's file thread.
    """

    def __init__(
        self, list_members: Callable[[], list[Member]], libraries: Mapping[str, Library]
    ) -> None:
        self.libraries = libraries
        self.choices: dict[int, Choice] = {}
        # A library that a plugin found absent. The finalize waits for it, whatever the plugin did.
        self.awaited: HookError | None = None
        self._list_members = list_members
        self._unpacked: list[Member] = []
        self._turns: dict[str, Turn] = {}

    @cached_property
    def downloaded(self) -> list[Member]:
        return self._list_members()

    def turn(self, invocation_id: str, plugin_id: str) -> Turn:
        return self._turns.setdefault(invocation_id, Turn(plugin_id))

    def accept(self, invocation_id: str) -> int:
        """Returns how many files the plugin decided on or added."""
        if (turn := self._turns.pop(invocation_id, None)) is None:
            return 0
        self._unpacked += turn.unpacked
        self.choices |= turn.choices
        return len(turn.unpacked) + len(turn.choices)

    def chosen(self) -> list[tuple[Member, Choice | None]]:
        """Every file, partial ones too. Empty if no plugin has said a word about any."""
        members = self.downloaded + self._unpacked if self.choices else []
        return [(member, self.choices.get(number)) for number, member in enumerate(members)]

    def warnings(self) -> list[Notice]:
        """One for each thing that a plugin has said, so that a task stays small."""
        names: dict[tuple[str, str], list[str]] = {}
        for member, choice in self.chosen():
            if choice and choice.decision.warning:
                names.setdefault((choice.plugin_id, choice.decision.warning), []).append(
                    member.name
                )
        notices = []
        for (plugin_id, text), (first, *others) in islice(names.items(), _MOST_WARNINGS):
            files = f"{first} and {len(others)} more" if others else first
            code = FinalizeCode.FILE_WARNING.value
            notices.append(Notice(code=code, message=f"{files}: {text}", plugin_id=plugin_id))
        return notices

    def listed(self, turn: Turn) -> Iterator[ListedFile]:
        members = self.downloaded + self._unpacked + turn.unpacked
        numbers = {member.path: number for number, member in enumerate(members)}
        for number, member in enumerate(members):
            choice = turn.choices.get(number) or self.choices.get(number)
            if not member.partial:
                yield ListedFile(
                    id=number,
                    path=well_formed(member.name),
                    size=member.size,
                    archive=numbers[member.archive.path] if member.archive else None,
                    decision=choice.decision if choice else None,
                )

    def member(self, turn: Turn, number: int) -> Member:
        at = number
        for members in (self.downloaded, self._unpacked, turn.unpacked):
            if 0 <= at < len(members) and not members[at].partial:
                return members[at]
            at -= len(members)
        raise HookError(CapabilityCode.BAD_ARGS, f"the task has no file with the id {number}")

    def decide(self, turn: Turn, decisions: Iterable[Decision]) -> None:
        """A remark does not displace a destination, or a decision to leave the file."""
        taken: dict[int, Choice] = {}
        for decision in decisions:
            self.member(turn, number := decision.file)
            before = taken.get(number) or turn.choices.get(number) or self.choices.get(number)
            if not (decision.is_remark and before and not before.decision.is_remark):
                taken[number] = Choice(turn.plugin_id, decision)
        turn.choices |= taken

    def add_unpacked(
        self, turn: Turn, parts: tuple[Member, ...], files: Iterable[tuple[str, str, int]]
    ) -> None:
        """Each file is its name in the archive, its path in staging, without links, and its size.

        They are listed as if beside the archive. Whoever staged them removes them in the end.
        """
        archive = parts[0]
        stem = posixpath.splitext(archive.name)[0]
        folder = posixpath.dirname(archive.name) or re.sub(r"(?<=.)\.tar$", "", stem)
        added = [
            Member(posixpath.join(folder, name), path, size, parts=parts)
            for name, path, size in files
        ]
        check_plan_size(sum(map(len, (self.downloaded, self._unpacked, turn.unpacked, added))))
        turn.unpacked += added

"""Observing: what stands at each of an attempt's names."""

import os
from contextlib import ExitStack
from typing import assert_never

from hookrun.journal.finalize.errors import Mismatch
from hookrun.journal.finalize.folders import Folder, Spot
from hookrun.journal.finalize.identity import ArtifactIdentity, Inspector
from hookrun.journal.finalize.open_entry import OpenEntry
from hookrun.journal.finalize.plan import slot_paths
from hookrun.journal.finalize.rules import Fact, Is
from hookrun.protocol.finalize import Slot


class Layout:
    """A folder that could not be found is None, and holds nothing."""

    def __init__(
        self, entry: OpenEntry, inspector: Inspector, source: Folder | None, target: Folder | None
    ) -> None:
        self.inspector = inspector
        self.folders: dict[Slot, Folder | None] = {
            "source": source,
            "aside": source,
            "target": target,
            "stage": target,
        }
        self._book = entry
        self._placed: os.stat_result | None = None

    def spot(self, slot: Slot) -> Spot:
        parent, name = os.path.split(slot_paths(self._book.row)[slot])
        if (folder := self.folders[slot]) is None:
            raise FileNotFoundError(f"{parent} is missing")
        return Spot(folder, name)

    def expected(self, slot: Slot) -> ArtifactIdentity:
        plan = self._book.plan
        return plan.original if slot in ("source", "aside") else plan.installed

    @property
    def has_placed(self) -> bool:
        return self._placed is not None

    def note_placed(self) -> None:
        self._placed = self._stat("target")

    def holds(self, fact: Fact) -> bool:
        slot, state = fact
        if state is Is.CLAIMED:
            claim = self._book.plan.claim
            return bool(claim and claim[1] == slot)
        if (found := self._stat(slot)) is None:
            return state is Is.ABSENT
        match state:
            case Is.ABSENT | Is.PRESENT:
                return state is Is.PRESENT
            case Is.OURS:
                return self.inspector.matches(self.spot(slot), self.expected(slot))
            case Is.TWIN:
                return _same(found, self._stat("target"))
            case Is.PLACED:
                return _same(found, self._placed) or _same(found, self._stat("source"))
            case _:
                assert_never(state)

    def looks_offline(self) -> bool:
        """An unmounted volume leaves its mount point empty, and the folders beneath it missing."""
        vacant = [folder is None or folder.is_empty() for folder in self.folders.values()]
        may_span_volumes = self._book.plan.route in ("copy", "link_tree")
        return any(vacant) if may_span_volumes else all(vacant)

    def _stat(self, slot: Slot) -> os.stat_result | None:
        return self.spot(slot).stat() if self.folders[slot] else None


def reopen(path: str, opened: ExitStack) -> Folder | None:
    """The folder that holds `path`."""
    parent = os.path.dirname(path)
    try:
        return opened.enter_context(Folder.open(parent))
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise Mismatch(f"Part of {parent} has become a link or a file.") from None


def _same(one: os.stat_result, other: os.stat_result | None) -> bool:
    return other is not None and os.path.samestat(one, other)

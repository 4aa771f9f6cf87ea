"""What the journal records before any file is touched."""

import json
import os
import re
from typing import Final, TypeVar

import msgspec
from msgspec import Struct

from hookrun.journal.finalize.errors import Mismatch
from hookrun.journal.finalize.folders import is_within
from hookrun.journal.finalize.identity import ArtifactIdentity
from hookrun.journal.store.finalize import JournalRow
from hookrun.protocol.codes import FinalizeCode
from hookrun.protocol.finalize import InstallMethod, Purpose, Route, Slot
from hookrun.protocol.tasks import FinalizeMode, Notice

T = TypeVar("T")

_ROW_ID: Final = re.compile("[0-9a-f]{16}")


class PlannedReplacement(Struct, frozen=True, forbid_unknown_fields=True):
    """A file that a plugin produced, to be installed instead of the download."""

    plugin_id: str
    path: str
    identity: ArtifactIdentity


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The row's own columns hold the source and the target, with links resolved."""

    purpose: Purpose
    mode: FinalizeMode
    route: Route
    method: InstallMethod = "noreplace"
    original: ArtifactIdentity
    replacement: PlannedReplacement | None = None
    contributors: list[str] = []
    # The target must lie beneath this, unless it is the source.
    root: str
    # The source and the target's folder as the caller spelled them.
    shown_source: str
    shown_folder: str
    # The name that was asked for, before it was cut or numbered.
    wanted_name: str
    numbering: bool
    # Where the volumes were mounted, to tell one that is offline from files that are gone.
    mounts: list[str]
    # A move, from and to, whose placeholder may exist.
    claim: tuple[Slot, Slot] | None = None
    # Why mode `link` had to copy.
    link_obstacle: str | None = None
    # Recovery is to go back, not on.
    abandoned: bool = False
    # The last plugin that changed the target.
    placed_by: str | None = None
    # The rest is for the route `files`, whose actions are stored beside the row.
    added_bytes: int = 0
    # A move, from a private path to a public one, whose placeholder may exist.
    placeholder: tuple[str, str] | None = None
    # Why a library's mode or group was not given.
    access_obstacle: str | None = None

    @property
    def installed(self) -> ArtifactIdentity:
        return self.replacement.identity if self.replacement else self.original

    @property
    def keeps_source(self) -> bool:
        return self.route == "in_place" or self.mode in ("link", "copy")

    @property
    def warnings(self) -> list[Notice]:
        notices = []
        if obstacle := self.link_obstacle:
            extent = "the download" if self.route == "copy" else "part of the download"
            message = f"Mode link copied {extent}, which now takes room twice: {obstacle}."
            notices.append(Notice(code=FinalizeCode.LINK_COPIED.value, message=message))
        if obstacle := self.access_obstacle:
            message = f"Not everything has the library's mode and group: {obstacle}."
            notices.append(Notice(code=FinalizeCode.ACCESS_NOT_SET.value, message=message))
        return notices


def slot_paths(row: JournalRow) -> dict[Slot, str]:
    """Every name that an attempt ever uses. The last two are private to it."""
    return {
        "source": row.source,
        "target": row.target,
        "stage": os.path.join(os.path.dirname(row.target), f".hookrun-{row.id}.stage"),
        "aside": os.path.join(os.path.dirname(row.source), f".hookrun-{row.id}.aside"),
    }


def encode(value: Struct) -> bytes:
    # Unlike msgspec, `json` can write the lone surrogates that stand for undecodable bytes.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.convert(json.loads(data), kind)
    except (ValueError, RecursionError) as error:
        raise Mismatch(f"The journal entry is damaged ({error}).") from error


def stored_plan(row: JournalRow) -> Plan:
    """A stored row is input like any other."""
    plan = decode(row.plan, Plan)
    if not (
        _ROW_ID.fullmatch(row.id)
        and all(map(is_normal, (row.source, row.target, plan.root, *plan.mounts)))
        and (plan.route == "files" or _has_sound_target(row, plan))
    ):
        raise Mismatch("The journal entry is damaged (its paths cannot be right).")
    return plan


def _has_sound_target(row: JournalRow, plan: Plan) -> bool:
    return (
        "/" not in (row.source, row.target)
        and (row.target == row.source or is_within(os.path.dirname(row.target), plan.root))
        and (row.target != row.source or plan.route in ("in_place", "replace"))
        and plan.wanted_name not in ("", ".", "..")
        and not {"/", "\0"} & set(plan.wanted_name)
    )


def is_normal(path: str) -> bool:
    return os.path.isabs(path) and os.path.normpath(path) == path and "\0" not in path

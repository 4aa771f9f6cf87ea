"""`hookctl drill finalize`: every route by which a download reaches its place."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Final

from hookrun.cli.drills.command import drill_command
from hookrun.cli.drills.crashes import crash_each
from hookrun.cli.drills.downloads import FILE, SAVE, TREE, FinalizeCase
from hookrun.cli.drills.guest_moves import SOUND, GuestRenameCase, ReplacementCase
from hookrun.cli.drills.outcome import CaseResult, DrillOptions
from hookrun.cli.drills.plans import PlanCase, UndoCase
from hookrun.cli.drills.scratch import scratch_folder
from hookrun.cli.drills.volumes import SECOND_DEVICE, Volume
from hookrun.cli.output import say
from hookrun.journal.effects.seam import Effects
from hookrun.journal.finalize.disk import Disk, FinalizePolicy
from hookrun.journal.finalize.errors import coded_errors
from hookrun.journal.finalize.probe import examine

_NFS: Final = Volume(noreplace=False)
_EXFAT: Final = Volume(noreplace=False, links=False)
_FAR: Final = f"{SECOND_DEVICE}/clip"

CASES: Final = [
    FinalizeCase("in-place-file", FILE, source=f"{SAVE}/clip", mode="in_place"),
    FinalizeCase("in-place-tree", TREE, source=f"{SAVE}/clip"),
    FinalizeCase("rename-file", FILE),
    FinalizeCase("rename-tree", TREE),
    FinalizeCase("name-taken", FILE, target=f"{SAVE}/clip (1)", bystanders=(f"{SAVE}/clip",)),
    FinalizeCase("new-folder", FILE, target=f"{SAVE}/new/clip"),
    FinalizeCase("link-file", FILE, mode="link"),
    FinalizeCase("link-tree", TREE, mode="link"),
    FinalizeCase("copy-file", FILE, mode="copy"),
    FinalizeCase("copy-tree", TREE, mode="copy"),
    FinalizeCase("cross-device-file", FILE, source=_FAR),
    FinalizeCase("cross-device-tree", TREE, source=_FAR),
    FinalizeCase("nfs-file", FILE, disk=_NFS),
    FinalizeCase("nfs-tree", TREE, disk=_NFS),
    FinalizeCase("nfs-cross-device", FILE, source=_FAR, disk=_NFS),
    FinalizeCase("exfat-file", FILE, disk=_EXFAT, policy={"allow_placeholder": True}),
    FinalizeCase("exfat-tree", TREE, disk=_EXFAT),
    ReplacementCase("replace", SOUND, target=f"{SAVE}/clip.wav"),
    ReplacementCase(
        "replace-same-name", SOUND, source=f"{SAVE}/clip.wav", target=f"{SAVE}/clip.wav"
    ),
    GuestRenameCase("guest-rename", FILE, source=f"{SAVE}/clip.part"),
    PlanCase("plan-move"),
    UndoCase("undo-plan", undone=PlanCase("plan-move")),
]


def run(options: DrillOptions) -> Iterator[CaseResult]:
    needs = _opt_ins(options.scratch)
    cases = [replace(case, policy={**case.policy, **needs}) for case in CASES]
    # The volume under test may be a network share, where a home cannot be.
    with scratch_folder(None) as homes:
        yield from crash_each(cases, options, homes)


def _opt_ins(folder: Path) -> dict[str, bool]:
    with coded_errors():
        needs = examine(Disk(Effects(), FinalizePolicy()), str(folder)).needs
    for setting in needs:
        say(f"Finalize refuses this volume unless `{setting}` is set, so the drill sets it.")
    return {setting.removeprefix("finalize."): True for setting in needs}


finalize = drill_command(
    "finalize",
    run,
    cases=[case.name for case in CASES],
    steps=True,
    help="""Kill a supervisor at every step of putting a download in its place.

    The download must always be whole in a place that hookctl can name, and nothing unrelated may
    change. Give --dir a folder on the volume that you download to.
    """,
)

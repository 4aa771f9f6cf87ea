"""`hookctl drill finalize`: every route by which a download reaches its place."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Final

from hookrun.cli.drills.command import drill_command, scratch_folder
from hookrun.cli.drills.crashes import crash_each
from hookrun.cli.drills.downloads import FILE, SAVE, TREE, Download
from hookrun.cli.drills.guest_moves import SOUND, GuestRename, Replacement
from hookrun.cli.drills.outcome import Options, Outcome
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
    Download("in-place-file", FILE, source=f"{SAVE}/clip", mode="in_place"),
    Download("in-place-tree", TREE, source=f"{SAVE}/clip"),
    Download("rename-file", FILE),
    Download("rename-tree", TREE),
    Download("name-taken", FILE, target=f"{SAVE}/clip (1)", bystanders=(f"{SAVE}/clip",)),
    Download("new-folder", FILE, target=f"{SAVE}/new/clip"),
    Download("link-file", FILE, mode="link"),
    Download("link-tree", TREE, mode="link"),
    Download("copy-file", FILE, mode="copy"),
    Download("copy-tree", TREE, mode="copy"),
    Download("cross-device-file", FILE, source=_FAR),
    Download("cross-device-tree", TREE, source=_FAR),
    Download("nfs-file", FILE, disk=_NFS),
    Download("nfs-tree", TREE, disk=_NFS),
    Download("nfs-cross-device", FILE, source=_FAR, disk=_NFS),
    Download("exfat-file", FILE, disk=_EXFAT, policy={"allow_placeholder": True}),
    Download("exfat-tree", TREE, disk=_EXFAT),
    Replacement("replace", SOUND, target=f"{SAVE}/clip.wav"),
    Replacement("replace-same-name", SOUND, source=f"{SAVE}/clip.wav", target=f"{SAVE}/clip.wav"),
    GuestRename("guest-rename", FILE, source=f"{SAVE}/clip.part"),
]


def run(options: Options) -> Iterator[Outcome]:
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

"""A task's files, and where each is to go. Only during `beforeFinalize`.

    plan.files      NoArgs                                   -> a JSON attachment: list[ListedFile]
    plan.decide     NoArgs, and list[Decision] as attachment
    plan.libraries  NoArgs                                   -> list[OfferedLibrary]
    plan.folder     ListFolder                               -> a JSON attachment: list[FolderEntry]

Like the changes of `ctx.update`, decisions count only once the plugin's hook has returned.
"""

from typing import Final

from hookrun.protocol import limits
from hookrun.protocol.bounds import check_text
from hookrun.protocol.dto import Count, Dto

DESTINATION_BYTES: Final = 4 * limits.KIB
RULE_BYTES: Final = 256
WARNING_BYTES: Final = limits.KIB


class Decision(Dto, frozen=True, kw_only=True, omit_defaults=True):
    """With neither `path` nor `leave`, it is only a remark on the file."""

    file: Count
    # Relative to `library`, or else to the save folder. So is `replaces`.
    path: str | None = None
    library: str | None = None
    replaces: str | None = None
    leave: bool = False
    rule: str | None = None
    warning: str | None = None

    def __post_init__(self) -> None:
        check_text("path", self.path, DESTINATION_BYTES)
        check_text("library", self.library, limits.ID_BYTES)
        check_text("replaces", self.replaces, DESTINATION_BYTES)
        check_text("rule", self.rule, RULE_BYTES)
        check_text("warning", self.warning, WARNING_BYTES)
        if self.leave and self.path is not None:
            raise ValueError("a file cannot have both `path` and `leave`")
        if self.library is not None and self.path is None:
            raise ValueError("`library` needs a `path`")
        if self.replaces is not None and self.library is None:
            raise ValueError("`replaces` needs a `library`")

    @property
    def is_remark(self) -> bool:
        return self.path is None and not self.leave


class ListedFile(Dto, frozen=True, kw_only=True, omit_defaults=True):
    id: int
    # It starts with the download's own name.
    path: str
    size: int
    # The id of the archive that it was unpacked from.
    archive: int | None = None
    decision: Decision | None = None


class OfferedLibrary(Dto, frozen=True):
    name: str
    allow_replace: bool


class ListFolder(Dto, frozen=True):
    library: str
    path: str = ""

    def __post_init__(self) -> None:
        check_text("library", self.library, limits.ID_BYTES)
        check_text("path", self.path, DESTINATION_BYTES)


class FolderEntry(Dto, frozen=True):
    name: str
    size: int
    is_directory: bool

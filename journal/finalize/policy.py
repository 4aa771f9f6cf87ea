"""The `finalize` table of the settings."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class FinalizePolicy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # "always" rereads the artifact at every check. "changed" reuses a digest, on volumes whose
    # timestamps can be trusted, while nothing about the artifact has changed.
    verify: Literal["changed", "always"] = "changed"
    on_collision: Literal["rename", "fail"] = "rename"
    max_entries: Annotated[int, Meta(ge=1)] = 1_000_000
    # Seconds that the application's `quiesce` callback may take.
    quiesce_timeout: Annotated[float, Meta(gt=0, le=86_400)] = 30
    # For volumes with neither a no-replace rename nor hard links.
    allow_placeholder: bool = False
    # For volumes that cannot sync a directory.
    allow_reduced_durability: bool = False

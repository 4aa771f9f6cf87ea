"""What an upgrade asks for that the installed version did not, and what an approval grants."""

import json
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from hookrun.journal.store.installations import PackageLock
from hookrun.protocol.codes import GrantCode, InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.manifest.model import Manifest
from hookrun.protocol.plugins import Change, Review
from hookrun.supervisor.plugins.admission import Candidate
from hookrun.supervisor.plugins.catalog import Stored, describe_package, translated

Approval = bool | str | Review


def review(candidate: Candidate, installed: Stored | None, language: str) -> Review:
    lock, manifest = candidate.lock, candidate.manifest
    same = installed is not None and installed.row.lock.digest == lock.digest
    found = []
    if installed and not same:
        found = list(changes(installed.row.lock, installed.manifest, lock, manifest))
    return Review(
        **asdict(describe_package(lock, translated(manifest, language, candidate.files.get))),
        installed_version=installed.manifest.version if installed else None,
        installed_generation=installed.row.generation if installed else 0,
        already_installed=same,
        changes=found,
        needs_consent=installed is None or any(change.needs_consent for change in found),
    )


def granted_by(review: Review, approval: Approval, grants: Iterable[str]) -> list[str]:
    if review.builtin:
        return sorted({*review.permissions, *review.optional_permissions})
    # Approving an upgrade does not give back what was revoked.
    added = [change.value for change in review.changes if change.kind == "permission"]
    required = added if review.installed_version else review.permissions
    return sorted({*(required if approval else ()), *grants})


def changes(
    old_lock: PackageLock, old: Manifest, new_lock: PackageLock, new: Manifest
) -> Iterator[Change]:
    # A builtin's key vouches for it, wherever it comes from.
    community = not (old_lock.builtin and new_lock.builtin)
    for name in _added(old.permissions, new.permissions):
        yield Change(kind="permission", value=name, needs_consent=True)
    for name in _added(old.optional_permissions, new.optional_permissions):
        yield Change(kind="optional_permission", value=name, needs_consent=True)
    for pattern in _added(old.host_permissions, new.host_permissions):
        yield Change(kind="host", value=pattern, needs_consent=True)
    for command in _added(old.invokes_commands, new.invokes_commands):
        yield Change(kind="invoked_command", value=command, needs_consent=community)
    before, after = _public_commands(old), _public_commands(new)
    for command in after if community else before | after:
        if before.get(command) != after.get(command):
            yield Change(kind="public_command", value=command, needs_consent=True)
    if _first_major(old) != _first_major(new):
        yield Change(kind="engine_range", value=new.engines.motrix, needs_consent=community)
    if old_lock.origin != new_lock.origin:
        yield Change(kind="source", value=new_lock.origin, needs_consent=community)
    if old_lock.signed_by not in (None, new_lock.signed_by):
        yield Change(kind="signer", value=new_lock.signed_by or "unsigned", needs_consent=community)
    if new.requested_heap_mb > old.requested_heap_mb:
        yield Change(kind="heap_mb", value=str(new.requested_heap_mb), needs_consent=False)


def check_approval(review: Review, approval: Approval) -> None:
    def refuse(code: str, message: str) -> HookError:
        return HookError(code, message, plugin_id=review.id, details={"review": review.to_dict()})

    approved = approval.digest if isinstance(approval, Review) else approval
    if isinstance(approved, str) and approved != review.digest:
        raise refuse(
            InstallCode.CHANGED_SINCE_STAGING,
            "This is not the package that was approved. Inspect it again.",
        )
    if review.already_installed:
        return
    if (
        isinstance(approval, Review)
        and approval.installed_generation != review.installed_generation
    ):
        raise refuse(
            InstallCode.CHANGED_SINCE_STAGING,
            "The installed plugin changed after this package was inspected. Inspect it again.",
        )
    if review.needs_consent and not approval:
        asks = [f"{c.kind.replace('_', ' ')} {c.value}" for c in review.changes if c.needs_consent]
        what = f"This upgrade adds: {', '.join(asks)}" if asks else "A new plugin needs approval"
        raise refuse(
            InstallCode.CONSENT_REQUIRED,
            f"{what}. Look it over with `plugins.inspect`, then pass `approve=True`.",
        )


def check_grantable(manifest: Manifest, names: Iterable[str]) -> None:
    declared = (*manifest.permissions, *manifest.optional_permissions)
    if unknown := _added(declared, names):
        raise HookError(
            GrantCode.UNKNOWN_PERMISSION,
            f"It does not ask for {unknown[0]!r}. It asks for: {', '.join(declared) or 'nothing'}.",
            plugin_id=manifest.id,
        )


def _added(old: Iterable[str], new: Iterable[str]) -> list[str]:
    return sorted(set(new).difference(old))


def _public_commands(manifest: Manifest) -> dict[str, str]:
    return {
        command.id: json.dumps([command.args_schema, command.result_schema], sort_keys=True)
        for command in manifest.commands.values()
        if command.public
    }


def _first_major(manifest: Manifest) -> list[str]:
    return re.findall("[0-9]+", manifest.engines.motrix)[:1]

"""Plugins and their packages, as the public API returns them."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from hookrun.protocol.codes import InstallCode
from hookrun.protocol.errors import HookError
from hookrun.protocol.keys import hookctl, tenant_prefix
from hookrun.protocol.manifest.model import MANIFEST_FILE, ONE_LIBRARY, PERMISSIONS
from hookrun.protocol.records import Record
from hookrun.protocol.tasks import Notice

LanguageTag = Annotated[
    str,
    Meta(
        pattern=r"\A[A-Za-z]{2,8}(-[A-Za-z0-9]{1,8}){0,4}\Z",
        description="a language tag such as en-US",
    ),
]
InstallState = Literal["queued", "staged", "activating", "active", "failed"]
Outcome = Literal["settled", "retry", "superseded", "manual_required"]


class Package(Record, frozen=True, kw_only=True):
    """What a package is, where it came from, and what it asks for."""

    id: str
    name: str
    version: str
    description: str
    # SHA-256 of the archive, and of the bundle inside it.
    digest: str
    bundle_digest: str
    source: str
    builtin: bool
    # The fingerprint of the trusted key that signed the archive.
    signed_by: str | None
    # Each hook's role.
    hooks: dict[str, str]
    commands: list[str]
    public_commands: list[str]
    invokes_commands: list[str]
    permissions: list[str]
    optional_permissions: list[str]
    host_permissions: list[str]
    # Those of `host_permissions` that match every site.
    broad_hosts: list[str]
    heap_mb: int
    engine_range: str
    # The application's hooks and events that it handles, with their priorities. Loading the bundle
    # finds them, so a review has none.
    subscriptions: dict[str, int] = {}
    manifest_file: str = MANIFEST_FILE

    def describe(self, permission: str) -> str:
        """What the permission lets it do, for the person who is asked to approve it."""
        if permission.startswith(ONE_LIBRARY) and self.manifest_file == MANIFEST_FILE:
            name = permission.removeprefix(ONE_LIBRARY)
            return f"list your library {name}, and put downloads into it"
        return PERMISSIONS.get(permission, "call the application's functions that need it, if any")


class Plugin(Package, frozen=True, kw_only=True):
    enabled: bool
    quarantined: bool
    quarantine_reason: str | None
    # Set when the plugin cannot run on this host, whatever `enabled` says.
    problem: Notice | None
    granted: list[str]
    config_schema: dict[str, Any] | None
    # Defaults overlaid by stored values. Secrets are left out; `secrets` names those that are set.
    config: dict[str, Any]
    secrets: list[str]
    # Those that its schema requires, and that have neither a value nor a default.
    missing_settings: list[str] = []
    # Those that are secret or have a secret part, whether they are set or not.
    secret_settings: list[str] = []
    generation: int
    installed_at: int
    updated_at: int


class Change(Record, frozen=True, kw_only=True):
    """Something that an upgrade asks for and the installed version did not."""

    kind: Literal[
        "permission",
        "optional_permission",
        "host",
        "invoked_command",
        "public_command",
        "engine_range",
        "source",
        "signer",
        "heap_mb",
    ]
    value: str
    needs_consent: bool


class Review(Package, frozen=True, kw_only=True):
    """A verified package that is not installed yet. Pass it to `install` as `approve`."""

    installed_version: str | None
    # 0 when nothing is installed under this id.
    installed_generation: int
    already_installed: bool
    changes: list[Change]
    needs_consent: bool
    # It is already installed, but some of its files are missing or changed.
    mends: bool = False
    # The application's functions that each of its permissions opens.
    functions: dict[str, list[str]] = {}

    def describe(self, permission: str) -> str:
        if names := self.functions.get(permission):
            return f"call {', '.join(names)}"
        return super().describe(permission)


class Installation(Record, frozen=True, kw_only=True):
    """The latest attempt to install a plugin."""

    plugin_id: str
    id: str
    # Empty while the package is still in its registry.
    version: str
    state: InstallState
    updated_at: int
    # None for the default tenant.
    tenant: str | None = None


class Recovered(Record, frozen=True, kw_only=True):
    plugin_id: str
    installation_id: str
    outcome: Outcome
    tenant: str | None = None


class PackageRecovery(Record, frozen=True, kw_only=True):
    """One cycle over the installs that a crash left unfinished."""

    outcomes: list[Recovered]
    # The cycle reached its bound with rows to spare.
    truncated: bool
    # The first plugin whose install is still unfinished.
    remaining: str | None
    safe_to_admit: bool
    remaining_tenant: str | None = None

    def as_exception(self) -> HookError:
        """Why the home admits no work, when it is not `safe_to_admit`."""
        manual = [row for row in self.outcomes if row.outcome == "manual_required"]
        plugin_id = manual[0].plugin_id if manual else self.remaining
        tenant = manual[0].tenant if manual else self.remaining_tenant
        command = hookctl(f"plugins abandon {plugin_id}", tenant_prefix(tenant))
        give_up = f"{command}, which keeps any version installed before"
        if manual:
            advice = (
                "An unfinished install is damaged, or its package is refused. Mend the cause that"
                f" the log gives, or run {give_up}."
            )
        elif self.truncated:
            advice = (
                "More installs are unfinished than one cycle recovers. Run `hookctl recover`, with"
                " `--packages` if they are yet to be fetched."
            )
        else:
            advice = (
                "An install is unfinished. To try again, run `hookctl recover`, with `--packages`"
                f" if it is yet to be fetched. Or run {give_up}."
            )
        return HookError(
            InstallCode.GATE_SHUT,
            advice if tenant is None else f"In the tenant {tenant!r}: {advice}",
            plugin_id=plugin_id,
            retryable=not manual,
            details=self.to_dict(),
        )


class Packed(Record, frozen=True, kw_only=True):
    id: str
    version: str
    path: str
    size: int
    digest: str
    signature_path: str | None

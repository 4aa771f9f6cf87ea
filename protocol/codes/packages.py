"""The codes of manifests, installs and a plugin's policy."""

from hookrun.protocol.codes.faults import CALLER, HOST, LASTING, PLUGIN, Code


class ManifestCode(Code):
    """Manifests."""

    # The file or one of its fields breaks [the rules](manifest.md#fields).
    INVALID = "plugin.manifest.invalid", PLUGIN, LASTING
    # The manifest, the code or the whole package is too large.
    TOO_LARGE = "plugin.manifest.bundle_too_large", PLUGIN, LASTING
    # `packages.motrix_version` is not within `engines.motrix`.
    ENGINE_TOO_OLD = "plugin.manifest.engine_version_too_old", PLUGIN, LASTING
    # A range in `engines` cannot be read.
    ENGINES_UNPARSEABLE = "plugin.manifest.engines_unparseable", PLUGIN, LASTING
    # The host's own version is not of the form `x.y.z`.
    HOST_VERSION_UNPARSEABLE = "plugin.manifest.host_version_unparseable", CALLER
    # The plugin requires a newer ffmpeg.
    FFMPEG_TOO_OLD = "plugin.manifest.engines.ffmpeg_too_old", HOST
    # The id starts with a publisher that only builtins may use.
    RESERVED_PUBLISHER = "plugin.manifest.id_reserved_publisher", PLUGIN, LASTING
    # A key under `contributes` looks misspelt.
    CONTRIBUTES_KEY_TYPO = "plugin.manifest.contributes_key_typo", PLUGIN, LASTING
    # A plugin that has hooks needs `hostPermissions`.
    HOOKS_NEED_HOSTS = "plugin.manifest.host_permissions_required_for_hooks", PLUGIN, LASTING
    # `main` lies outside the plugin's folder.
    MAIN_ESCAPES_DIR = "plugin.manifest.main_escapes_dir", PLUGIN, LASTING
    # A schema has a keyword that is not allowed, or is past a bound.
    SCHEMA_INVALID = "plugin.manifest.bounded_schema_invalid", PLUGIN, LASTING
    # Only a builtin may have the role `pre-resolve`.
    ROLE_REQUIRES_BUILTIN = "plugin.manifest.role.requires_builtin", PLUGIN, LASTING
    # A role needs a category that the plugin lacks.
    ROLE_REQUIRES_CATEGORY = "plugin.manifest.role.requires_category", PLUGIN, LASTING
    # A command's id does not start with the plugin's.
    COMMAND_OUT_OF_NAMESPACE = "plugin.manifest.command.id_out_of_namespace", PLUGIN, LASTING
    # Over 32 commands are public.
    TOO_MANY_PUBLIC = "plugin.manifest.command.too_many_public", PLUGIN, LASTING
    # A public command lacks `argsSchema` or `resultSchema`.
    PUBLIC_MISSING_SCHEMA = "plugin.manifest.command.public_missing_schema", PLUGIN, LASTING
    # A `%key%` has other text around it.
    MIXED_PLACEHOLDER = "plugin.manifest.i18n.mixed_placeholder", PLUGIN, LASTING
    # The plugin requires a permission that this host cannot give.
    PERMISSION_UNSUPPORTED = "plugin.manifest.permissions.unsupported_on_runtime", HOST, LASTING
    # `en-US.json` is missing, or cannot be read.
    LOCALE_MISSING_EN_US = "plugin.manifest.locale.missing_en_us", PLUGIN, LASTING
    # `en-US.json` lacks a key that the manifest uses.
    LOCALE_MISSING_KEYS = "plugin.manifest.locale.missing_keys", PLUGIN, LASTING
    # This warning says that a part of the manifest has no effect.
    NO_EFFECT = "host.manifest_no_effect", PLUGIN, LASTING


class InstallCode(Code):
    """Installing."""

    # The package is not a plain zip, or is damaged or encrypted.
    ZIP_INVALID = "plugin.install.zip_invalid", PLUGIN, LASTING
    # A name in the package leaves its folder, or is too long.
    ZIP_SLIP = "plugin.install.zip_slip", PLUGIN, LASTING
    # The package holds a link or a device.
    ZIP_SYMLINK = "plugin.install.zip_symlink", PLUGIN, LASTING
    # Two names in the package differ only in case or Unicode form.
    PATH_COLLISION = "plugin.install.path_collision", PLUGIN, LASTING
    # The package has no manifest at its root.
    MANIFEST_NOT_AT_ROOT = "plugin.install.manifest_not_at_root", PLUGIN, LASTING
    # The package lacks the file that `main` names.
    BUNDLE_MISSING = "plugin.install.bundle_missing", PLUGIN, LASTING
    # The package does not have the digest that was given for it.
    SHA256_MISMATCH = "plugin.install.sha256_mismatch", CALLER
    # The package or the installed plugin has changed since the review that was approved.
    CHANGED_SINCE_STAGING = "plugin.install.changed_since_staging", CALLER
    # The package needs a signature, and has none.
    UNSIGNED = "plugin.lifecycle.unsigned_not_allowed", CALLER
    # A builtin has no signature.
    BUILTIN_NO_SIGNATURE = "plugin.update.builtin_no_signature", CALLER
    # A builtin was not signed with the builtins' key.
    BUILTIN_BAD_SIGNATURE = "plugin.update.builtin_bad_signature", CALLER
    # A builtin's update is not newer than what is installed.
    BUILTIN_NOT_NEWER = "plugin.update.builtin_not_newer", CALLER
    # The builtins' lock lists the package under another id.
    BUILTIN_WRONG_ID = "plugin.update.builtin_wrong_id", CALLER
    # No trusted key made the package's signature.
    BAD_SIGNATURE = "host.package_bad_signature", CALLER
    # The package's source is malformed, or is not allowed.
    SOURCE_INVALID = "host.package_source_invalid", CALLER
    # The package's source cannot be read now.
    SOURCE_UNAVAILABLE = "host.package_source_unavailable", HOST, LASTING
    # Nobody approved the permissions. Pass `--yes` or `approve=True`.
    CONSENT_REQUIRED = "host.consent_required", CALLER
    # The install failed. Any earlier version still works.
    FAILED = "host.install_failed", HOST
    # An earlier install is unfinished. Run `hookctl recover`.
    UNFINISHED = "host.install_unfinished", HOST
    # Unfinished installs keep the supervisor from starting. `hookctl status` lists them.
    GATE_SHUT = "host.packages_need_recovery", HOST, LASTING
    # This warning says that the code seems to use a global that is absent, such as `process`.
    GLOBAL_ABSENT = "host.global_absent", PLUGIN, LASTING
    # This warning says that the plugin uses something that Motrix lacks.
    NOT_PORTABLE = "host.not_portable", PLUGIN, LASTING


class KubernetesCode(Code):
    """Kubernetes."""

    # The API server cannot be reached or trusted, or is busy.
    UNAVAILABLE = "host.kubernetes_unavailable", HOST
    # The token is bad, the account lacks a right, or the ConfigMap is missing.
    REFUSED = "host.kubernetes_refused", HOST, LASTING
    # The plugins do not fit in the ConfigMap. Set `kubernetes.named_tenants = false`.
    TOO_MANY_POINTERS = "host.kubernetes_too_many_pointers", HOST, LASTING


class GrantCode(Code):
    """Granting permissions."""

    # The manifest does not ask for that permission, or asks for one that the application lacks.
    UNKNOWN_PERMISSION = "plugin.grants.unknown_permission", CALLER
    # That permission cannot be granted or revoked, as none of a builtin's can.
    NOT_SUPPORTED = "plugin.grants.not_supported", CALLER


class ConfigCode(Code):
    """A plugin's settings."""

    # A value does not fit the plugin's schema, or its `checkSettings` refused it.
    INVALID = "host.config_invalid", CALLER
    # This warning says that a required setting is unset.
    INCOMPLETE = "host.config_incomplete", CALLER
    # A secret cannot be decrypted, because the home's key is lost. Set it again.
    SECRET_KEY_MISSING = "plugin.lifecycle.secrets_seed_missing", HOST, LASTING

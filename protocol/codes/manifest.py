"""Codes of a plugin's manifest."""

from enum import StrEnum


class ManifestCode(StrEnum):
    INVALID = "plugin.manifest.invalid"
    TOO_LARGE = "plugin.manifest.bundle_too_large"
    ENGINE_TOO_OLD = "plugin.manifest.engine_version_too_old"
    ENGINES_UNPARSEABLE = "plugin.manifest.engines_unparseable"
    HOST_VERSION_UNPARSEABLE = "plugin.manifest.host_version_unparseable"
    FFMPEG_TOO_OLD = "plugin.manifest.engines.ffmpeg_too_old"
    RESERVED_PUBLISHER = "plugin.manifest.id_reserved_publisher"
    CONTRIBUTES_KEY_TYPO = "plugin.manifest.contributes_key_typo"
    HOOKS_NEED_HOSTS = "plugin.manifest.host_permissions_required_for_hooks"
    MAIN_ESCAPES_DIR = "plugin.manifest.main_escapes_dir"
    SCHEMA_INVALID = "plugin.manifest.bounded_schema_invalid"
    ROLE_REQUIRES_BUILTIN = "plugin.manifest.role.requires_builtin"
    ROLE_REQUIRES_CATEGORY = "plugin.manifest.role.requires_category"
    COMMAND_OUT_OF_NAMESPACE = "plugin.manifest.command.id_out_of_namespace"
    TOO_MANY_PUBLIC = "plugin.manifest.command.too_many_public"
    PUBLIC_MISSING_SCHEMA = "plugin.manifest.command.public_missing_schema"
    MIXED_PLACEHOLDER = "plugin.manifest.i18n.mixed_placeholder"
    PERMISSION_UNSUPPORTED = "plugin.manifest.permissions.unsupported_on_runtime"
    LOCALE_MISSING_EN_US = "plugin.manifest.locale.missing_en_us"
    LOCALE_MISSING_KEYS = "plugin.manifest.locale.missing_keys"
    # The one code that is only ever a warning.
    NO_EFFECT = "host.manifest_no_effect"

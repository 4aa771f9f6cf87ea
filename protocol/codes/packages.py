"""Codes of packages, installs, grants and plugin settings."""

from enum import StrEnum


class InstallCode(StrEnum):
    ZIP_INVALID = "plugin.install.zip_invalid"
    ZIP_SLIP = "plugin.install.zip_slip"
    ZIP_SYMLINK = "plugin.install.zip_symlink"
    PATH_COLLISION = "plugin.install.path_collision"
    MANIFEST_NOT_AT_ROOT = "plugin.install.manifest_not_at_root"
    BUNDLE_MISSING = "plugin.install.bundle_missing"
    SHA256_MISMATCH = "plugin.install.sha256_mismatch"
    CHANGED_SINCE_STAGING = "plugin.install.changed_since_staging"
    UNSIGNED = "plugin.lifecycle.unsigned_not_allowed"
    BUILTIN_NO_SIGNATURE = "plugin.update.builtin_no_signature"
    BUILTIN_BAD_SIGNATURE = "plugin.update.builtin_bad_signature"
    BUILTIN_NOT_NEWER = "plugin.update.builtin_not_newer"
    BUILTIN_WRONG_ID = "plugin.update.builtin_wrong_id"
    BAD_SIGNATURE = "host.package_bad_signature"
    SOURCE_INVALID = "host.package_source_invalid"
    SOURCE_UNAVAILABLE = "host.package_source_unavailable"
    CONSENT_REQUIRED = "host.consent_required"
    FAILED = "host.install_failed"
    UNFINISHED = "host.install_unfinished"
    GATE_SHUT = "host.packages_need_recovery"
    # Only ever a warning.
    NOT_PORTABLE = "host.not_portable"


class GrantCode(StrEnum):
    UNKNOWN_PERMISSION = "plugin.grants.unknown_permission"
    NOT_SUPPORTED = "plugin.grants.not_supported"


class ConfigCode(StrEnum):
    INVALID = "host.config_invalid"
    SECRET_KEY_MISSING = "plugin.lifecycle.secrets_seed_missing"

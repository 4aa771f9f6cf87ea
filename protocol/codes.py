"""Every error code, with whose fault it is. Codes are stable, and our own start with `host.`.

The class alone decides what follows from a failure:

               retryable   uses an attempt    counts toward   names the   ends a
                           of a delivery      a breaker       plugin      finalize
    CALLER     no          yes, the last      no              yes         yes
    PLUGIN     yes         yes                yes             yes         yes
    HOST       yes         no                 no              no          no
    VERDICT    no          yes, and is done   no              yes         yes

A code marked LASTING keeps its class, but is not retryable: someone has to mend it first.
"""

from enum import StrEnum
from typing import Final, Self


class Fault(StrEnum):
    # The application, the operator or the user asked for something that cannot be done.
    CALLER = "caller"
    PLUGIN = "plugin"
    # hookrun itself, or the machine, disk or network beneath it.
    HOST = "host"
    # The plugin worked, and said no.
    VERDICT = "verdict"


CALLER, PLUGIN, HOST, VERDICT = Fault
LASTING: Final = True

CODES: Final[dict[str, "Code"]] = {}


class Code(StrEnum):
    fault: Fault
    retryable: bool

    def __new__(cls, code: str, fault: Fault, lasting: bool = False) -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.fault = fault
        member.retryable = fault in (PLUGIN, HOST) and not lasting
        CODES[code] = member
        return member


class HostCode(Code):
    """The public API itself."""

    INVALID_ARGUMENT = "host.invalid_argument", CALLER
    INVALID_SETTINGS = "host.invalid_settings", CALLER
    HOME_UNUSABLE = "host.home_unusable", HOST, LASTING
    NOT_RUNNING = "host.not_running", HOST
    MISUSE = "host.misuse", CALLER
    CONNECTION_LOST = "host.connection_lost", HOST
    TIMEOUT = "host.timeout", HOST
    EXHAUSTED = "host.resources_exhausted", HOST
    INTERNAL = "host.internal_error", HOST, LASTING
    APP_NOT_LOADED = "host.app_not_loaded", CALLER
    UNKNOWN_PLUGIN = "host.unknown_plugin", CALLER
    UNKNOWN_TASK = "host.unknown_task", CALLER
    TASK_CONFLICT = "host.task_conflict", CALLER
    TASK_CANCELLED = "host.task_cancelled", HOST
    TASK_INTERRUPTED = "host.task_interrupted", HOST
    SOURCE_REFUSED = "host.source_refused", CALLER
    DOWNLOAD_FAILED = "host.download_failed", HOST
    BACKUP_FAILED = "host.backup_failed", HOST
    BACKUP_INVALID = "host.backup_invalid", CALLER


class StorageCode(Code):
    """The home's database and its writer."""

    HOME_LOCKED = "host.home_locked", HOST
    HOME_TOO_NEW = "host.home_too_new", HOST, LASTING
    HOME_OUTDATED = "host.home_outdated", HOST, LASTING
    FULL = "host.storage_full", HOST
    LOCKED = "host.storage_locked", HOST
    CORRUPT = "host.storage_corrupt", HOST, LASTING
    REPLACED = "host.storage_replaced", HOST, LASTING
    UNAVAILABLE = "host.storage_unavailable", HOST
    BUSY = "host.storage_busy", HOST
    CLOSED = "host.storage_closed", HOST
    AUTHORITY_PENDING = "host.authority_pending", HOST
    AUTHORITY_REVOKED = "host.authority_revoked", HOST, LASTING
    OUTCOME_UNKNOWN = "host.outcome_unknown", HOST, LASTING


class HookCode(Code):
    INPUT_INVALID = "plugin.hook.input_invalid", CALLER
    OUTPUT_INVALID = "plugin.hook.output_invalid", PLUGIN, LASTING
    NOT_REGISTERED = "plugin.hook.not_registered", PLUGIN, LASTING
    TIMEOUT = "plugin.hook.timeout", PLUGIN
    ABORTED = "plugin.hook.aborted", HOST
    WORKER_CRASHED = "plugin.hook.worker_crashed", PLUGIN
    PERMISSION_DENIED = "plugin.hook.permission_denied", PLUGIN, LASTING
    PROTOCOL_VIOLATION = "plugin.hook.concurrent_protocol_violation", PLUGIN
    CIRCUIT_OPEN = "host.circuit_open", PLUGIN
    NOT_RUN = "host.hook_not_run", CALLER
    REJECTED = "plugin.hook.rejected", VERDICT
    UNDECLARED = "plugin.hook.undeclared", PLUGIN, LASTING


class RuntimeCode(Code):
    FAULT = "plugin.runtime.fault", PLUGIN
    BOOT_FAILED = "plugin.runtime.boot_failed", HOST
    REENTRANT_CALL = "plugin.runtime.reentrant_call", CALLER
    GENERATION_STALE = "plugin.runtime.permission_generation_stale", HOST
    ADMISSION_CLOSED = "plugin.runtime.admission_closed", HOST
    IDENTITY_CHANGED = "plugin.runtime.executable_identity_changed", CALLER
    PARSE_ERROR = "plugin.bundle.parse_error", PLUGIN, LASTING
    CAPABILITY_AT_TOP_LEVEL = "plugin.lifecycle.activation_capability_violation", PLUGIN, LASTING
    CAP_EXCEEDED = "plugin.lifecycle.activation_cap_exceeded", HOST
    DEACTIVATE_TIMEOUT = "plugin.lifecycle.deactivate_timeout", PLUGIN
    SHUTTING_DOWN = "plugin.activation.host_shutting_down", HOST
    QUEUE_FULL = "host.queue_full", HOST
    QUEUE_TIMEOUT = "host.queue_timeout", HOST
    WORKER_LOST = "host.worker_lost", HOST
    UNCONFINED = "host.confinement_unavailable", HOST, LASTING


class FunctionCode(Code):
    """A guest's call to one of the application's functions."""

    UNKNOWN = "plugin.function.unknown", PLUGIN, LASTING
    FAILED = "plugin.function.failed", PLUGIN


class SandboxCode(Code):
    """The code in a sandbox stands where a plugin would."""

    THREW = "host.sandbox.threw", PLUGIN
    SYNTAX_ERROR = "host.sandbox.syntax_error", PLUGIN, LASTING
    TIMEOUT = "host.sandbox.timeout", PLUGIN
    OUT_OF_MEMORY = "host.sandbox.out_of_memory", PLUGIN
    TOO_MANY_CALLS = "host.sandbox.too_many_calls", PLUGIN
    CRASHED = "host.sandbox.crashed", PLUGIN
    RESULT_INVALID = "host.sandbox.result_invalid", PLUGIN, LASTING
    RESULT_TOO_LARGE = "host.sandbox.result_too_large", PLUGIN, LASTING
    NOT_FOUND = "host.sandbox.function_not_found", CALLER


class TenantCode(Code):
    BUDGET_SPENT = "host.tenant.budget_spent", HOST
    TOO_MANY_PLUGINS = "host.tenant.too_many_plugins", CALLER
    UNKNOWN = "host.tenant.unknown", CALLER
    DEFAULT_ONLY = "host.tenant.default_only", CALLER


class CommandCode(Code):
    ACCESS_DENIED = "plugin.command.access_denied", CALLER
    CHAIN_TOO_DEEP = "plugin.command.chain_too_deep", CALLER
    NOT_AVAILABLE = "plugin.command.not_available", CALLER
    NOT_PUBLIC = "plugin.command.not_public", CALLER
    CALLER_THROTTLED = "plugin.command.caller_throttled", CALLER
    RATE_LIMITED = "plugin.command.rate_limited", CALLER
    ARGS_TOO_LARGE = "plugin.command.args_too_large", CALLER
    ARGS_INVALID = "plugin.command.args_invalid", CALLER
    ACTIVATION_TIMEOUT = "plugin.command.activation_timeout", PLUGIN
    HANDLER_THREW = "plugin.command.handler_threw", PLUGIN
    RESULT_TOO_LARGE = "plugin.command.result_too_large", PLUGIN, LASTING
    RESULT_INVALID = "plugin.command.result_invalid", PLUGIN, LASTING
    SCHEMA_COMPILE_FAILED = "plugin.command.schema_compile_failed", PLUGIN, LASTING
    NOT_FOUND = "plugin.commands.not_found", PLUGIN, LASTING


class CapabilityCode(Code):
    """Any call of a guest's, and those of `storage`, `crypto` and `notify`."""

    UNAVAILABLE = "plugin.capability.unavailable", PLUGIN, LASTING
    DISALLOWED_IN_PHASE = "plugin.capability.disallowed_in_phase", PLUGIN, LASTING
    BAD_ARGS = "plugin.capability.bad_args", PLUGIN, LASTING
    UNKNOWN = "plugin.capability.unknown", PLUGIN, LASTING
    TOO_MANY_CALLS = "host.too_many_calls", PLUGIN
    QUOTA_EXCEEDED = "plugin.storage.quota_exceeded", PLUGIN, LASTING
    CAS_MISMATCH = "plugin.storage.cas_mismatch", PLUGIN
    DECRYPTION_FAILED = "host.decryption_failed", PLUGIN, LASTING
    NOTIFIER_FAILED = "host.notifier_failed", CALLER


class HttpCode(Code):
    """A plugin answers for the servers that it chooses to ask."""

    INVALID_URL = "plugin.http.invalid_url", PLUGIN, LASTING
    SCHEME_NOT_ALLOWED = "plugin.http.scheme_not_allowed", PLUGIN, LASTING
    HOST_NOT_PERMITTED = "plugin.http.host_not_permitted", PLUGIN, LASTING
    GUEST_PROXY_NOT_ALLOWED = "plugin.http.guest_proxy_not_allowed", PLUGIN, LASTING
    RESPONSE_TYPE_REQUIRED = "plugin.http.response_type_required", PLUGIN, LASTING
    TIMEOUT = "plugin.http.timeout", PLUGIN
    ABORTED = "plugin.http.aborted", PLUGIN
    NETWORK = "plugin.http.network", PLUGIN
    REDIRECT_NOT_ALLOWED = "plugin.http.redirect_not_allowed", PLUGIN, LASTING
    TOO_MANY_REDIRECTS = "plugin.http.too_many_redirects", PLUGIN, LASTING
    RESPONSE_TOO_LARGE = "plugin.http.response_too_large", PLUGIN, LASTING
    ADDRESS_REFUSED = "host.address_refused", PLUGIN, LASTING
    BUFFER_FULL = "host.http_buffer_full", PLUGIN


class FileCode(Code):
    """`fs.storage` and `fs.task`."""

    NOT_FOUND = "plugin.fs.not_found", PLUGIN, LASTING
    NOT_A_FILE = "plugin.fs.not_a_file", PLUGIN, LASTING
    OVERWRITE_REQUIRED = "plugin.fs.overwrite_required", PLUGIN, LASTING
    OUTSIDE_SANDBOX = "plugin.fs.path_outside_sandbox", PLUGIN, LASTING
    PATH_TOO_LONG = "plugin.fs.path_too_long", PLUGIN, LASTING
    TOO_MANY_READERS = "plugin.fs.too_many_readers", PLUGIN, LASTING
    CHUNK_TOO_LARGE = "plugin.fs.chunk_too_large", PLUGIN, LASTING
    OUTSIDE_HOOK = "plugin.fs.task.not_available_outside_hook", PLUGIN, LASTING
    FAILED = "host.file_operation_failed", HOST


class FfmpegCode(Code):
    DESTINATION_DISALLOWED = "plugin.ffmpeg.destination_phase_disallowed", PLUGIN, LASTING
    STAGING_QUOTA_EXCEEDED = "plugin.ffmpeg.staging_quota_exceeded", PLUGIN, LASTING
    SPAWN_ERROR = "plugin.ffmpeg.spawn_error", HOST
    EXIT_NONZERO = "plugin.ffmpeg.exit_nonzero", PLUGIN
    PROBE_TIMEOUT = "plugin.ffmpeg.probe_timeout", PLUGIN


class PostCode(Code):
    """Deliveries."""

    RETRYABLE = "plugin.post.retryable", PLUGIN
    PERMANENT = "plugin.post.permanent", CALLER
    ADMISSION_REJECTED = "plugin.post.admission_rejected", HOST
    DEAD_LETTER = "plugin.post.dead_letter", PLUGIN, LASTING
    UNKNOWN_DELIVERY = "host.unknown_delivery", CALLER
    NOT_REPLAYABLE = "host.not_replayable", CALLER


class FinalizeCode(Code):
    """The file commit and its journal."""

    PLAN_INVALID = "plugin.finalize.plan_invalid", CALLER
    TARGET_EXISTS = "plugin.finalize.target_exists", CALLER
    STAGING_INVALID = "plugin.finalize.staging_invalid", PLUGIN, LASTING
    ARTIFACT_TOO_LARGE = "plugin.finalize.artifact_too_large", CALLER
    FILE_COMMIT_FAILED = "plugin.finalize.file_commit_failed", HOST
    DB_COMMIT_FAILED = "plugin.finalize.db_commit_failed", HOST
    QUARANTINED = "plugin.finalize.recovery_quarantined", CALLER
    INVALID_BASENAME = "plugin.fs.invalid_basename", PLUGIN, LASTING
    RENAME_TARGET_EXISTS = "plugin.fs.rename_target_exists", PLUGIN, LASTING
    SOURCE_MISSING = "host.source_missing", CALLER
    SOURCE_CHANGED = "host.source_changed", HOST
    QUIESCE_FAILED = "host.quiesce_failed", HOST
    VOLUME_UNSUPPORTED = "host.volume_unsupported", CALLER
    RECOVERY_PENDING = "host.recovery_pending", HOST
    UNKNOWN_ENTRY = "host.unknown_journal_entry", CALLER
    # Warnings on a completed task.
    RENAME_IGNORED = "host.rename_ignored", PLUGIN, LASTING
    REPLACEMENT_IGNORED = "host.replacement_ignored", PLUGIN, LASTING
    LINK_COPIED = "host.link_copied", HOST, LASTING


class IngestCode(Code):
    """Downloaders' reports."""

    MALFORMED = "host.ingest.malformed_report", CALLER
    OUTSIDE = "host.ingest.outside_folders", CALLER
    NEEDS_SAVE_DIR = "host.ingest.needs_save_dir", CALLER
    NO_OWN_FOLDER = "host.ingest.no_own_folder", CALLER
    MISSING = "host.ingest.path_missing", CALLER
    SAVE_DIR_MISSING = "host.ingest.save_dir_missing", HOST
    NOT_A_DOWNLOAD = "host.ingest.not_a_download", CALLER
    DUPLICATE = "host.ingest.duplicate", CALLER
    UNKNOWN_REPORT = "host.ingest.unknown_report", CALLER
    INBOX_UNUSABLE = "host.ingest.inbox_unusable", HOST, LASTING
    REPORTS_FAILED = "host.ingest.reports_failed", CALLER
    REPORTS_WAITING = "host.ingest.reports_waiting", HOST


class ManifestCode(Code):
    INVALID = "plugin.manifest.invalid", PLUGIN, LASTING
    TOO_LARGE = "plugin.manifest.bundle_too_large", PLUGIN, LASTING
    ENGINE_TOO_OLD = "plugin.manifest.engine_version_too_old", PLUGIN, LASTING
    ENGINES_UNPARSEABLE = "plugin.manifest.engines_unparseable", PLUGIN, LASTING
    HOST_VERSION_UNPARSEABLE = "plugin.manifest.host_version_unparseable", CALLER
    FFMPEG_TOO_OLD = "plugin.manifest.engines.ffmpeg_too_old", HOST
    RESERVED_PUBLISHER = "plugin.manifest.id_reserved_publisher", PLUGIN, LASTING
    CONTRIBUTES_KEY_TYPO = "plugin.manifest.contributes_key_typo", PLUGIN, LASTING
    HOOKS_NEED_HOSTS = "plugin.manifest.host_permissions_required_for_hooks", PLUGIN, LASTING
    MAIN_ESCAPES_DIR = "plugin.manifest.main_escapes_dir", PLUGIN, LASTING
    SCHEMA_INVALID = "plugin.manifest.bounded_schema_invalid", PLUGIN, LASTING
    ROLE_REQUIRES_BUILTIN = "plugin.manifest.role.requires_builtin", PLUGIN, LASTING
    ROLE_REQUIRES_CATEGORY = "plugin.manifest.role.requires_category", PLUGIN, LASTING
    COMMAND_OUT_OF_NAMESPACE = "plugin.manifest.command.id_out_of_namespace", PLUGIN, LASTING
    TOO_MANY_PUBLIC = "plugin.manifest.command.too_many_public", PLUGIN, LASTING
    PUBLIC_MISSING_SCHEMA = "plugin.manifest.command.public_missing_schema", PLUGIN, LASTING
    MIXED_PLACEHOLDER = "plugin.manifest.i18n.mixed_placeholder", PLUGIN, LASTING
    PERMISSION_UNSUPPORTED = "plugin.manifest.permissions.unsupported_on_runtime", HOST, LASTING
    LOCALE_MISSING_EN_US = "plugin.manifest.locale.missing_en_us", PLUGIN, LASTING
    LOCALE_MISSING_KEYS = "plugin.manifest.locale.missing_keys", PLUGIN, LASTING
    # Only ever a warning.
    NO_EFFECT = "host.manifest_no_effect", PLUGIN, LASTING


class InstallCode(Code):
    """Packages and their installs."""

    ZIP_INVALID = "plugin.install.zip_invalid", PLUGIN, LASTING
    ZIP_SLIP = "plugin.install.zip_slip", PLUGIN, LASTING
    ZIP_SYMLINK = "plugin.install.zip_symlink", PLUGIN, LASTING
    PATH_COLLISION = "plugin.install.path_collision", PLUGIN, LASTING
    MANIFEST_NOT_AT_ROOT = "plugin.install.manifest_not_at_root", PLUGIN, LASTING
    BUNDLE_MISSING = "plugin.install.bundle_missing", PLUGIN, LASTING
    SHA256_MISMATCH = "plugin.install.sha256_mismatch", CALLER
    CHANGED_SINCE_STAGING = "plugin.install.changed_since_staging", CALLER
    UNSIGNED = "plugin.lifecycle.unsigned_not_allowed", CALLER
    BUILTIN_NO_SIGNATURE = "plugin.update.builtin_no_signature", CALLER
    BUILTIN_BAD_SIGNATURE = "plugin.update.builtin_bad_signature", CALLER
    BUILTIN_NOT_NEWER = "plugin.update.builtin_not_newer", CALLER
    BUILTIN_WRONG_ID = "plugin.update.builtin_wrong_id", CALLER
    BAD_SIGNATURE = "host.package_bad_signature", CALLER
    SOURCE_INVALID = "host.package_source_invalid", CALLER
    SOURCE_UNAVAILABLE = "host.package_source_unavailable", HOST, LASTING
    CONSENT_REQUIRED = "host.consent_required", CALLER
    FAILED = "host.install_failed", HOST
    UNFINISHED = "host.install_unfinished", HOST
    GATE_SHUT = "host.packages_need_recovery", HOST, LASTING
    # Only ever a warning.
    GLOBAL_ABSENT = "host.global_absent", PLUGIN, LASTING
    NOT_PORTABLE = "host.not_portable", PLUGIN, LASTING


class GrantCode(Code):
    UNKNOWN_PERMISSION = "plugin.grants.unknown_permission", CALLER
    NOT_SUPPORTED = "plugin.grants.not_supported", CALLER


class ConfigCode(Code):
    INVALID = "host.config_invalid", CALLER
    # Only ever a warning.
    INCOMPLETE = "host.config_incomplete", CALLER
    SECRET_KEY_MISSING = "plugin.lifecycle.secrets_seed_missing", HOST, LASTING


class Reason(StrEnum):
    """Why a delivery is a dead letter, or was never admitted."""

    ATTEMPTS_EXHAUSTED = "attempts_exhausted"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    DISABLED = "disabled"
    UNINSTALLED = "uninstalled"
    QUARANTINED = "quarantined"
    PERMISSION_REVOKED = "permission_revoked"
    UNCONFIGURED = "unconfigured"
    IDENTITY_MISSING = "identity_missing"
    MALFORMED = "malformed"
    QUEUE_CAPACITY = "queue_capacity"

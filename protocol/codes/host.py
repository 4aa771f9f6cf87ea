"""The codes of the host's own API, its database and its deliveries."""

from enum import StrEnum

from hookrun.protocol.codes.faults import CALLER, HOST, LASTING, PLUGIN, Code


class HostCode(Code):
    """Calling the API."""

    # An argument has the wrong type or is past a limit. hookctl exits with 2.
    INVALID_ARGUMENT = "host.invalid_argument", CALLER
    # A key of the [settings](settings.md) is unknown, or its value is out of bounds.
    INVALID_SETTINGS = "host.invalid_settings", CALLER
    # The home breaks one of [the rules for it](storage.md), such as being on a local disk.
    HOME_UNUSABLE = "host.home_unusable", HOST, LASTING
    # No owner is running or listening, or it is closing. Nothing was done.
    NOT_RUNNING = "host.not_running", HOST
    # A supervisor or sandbox was used wrongly: twice started, after a fork, or from the wrong loop.
    MISUSE = "host.misuse", CALLER
    # The owner went away before it answered. The call may have taken effect.
    CONNECTION_LOST = "host.connection_lost", HOST
    # The `timeout=` of the call passed.
    TIMEOUT = "host.timeout", HOST
    # The process has run out of threads, descriptors or memory.
    EXHAUSTED = "host.resources_exhausted", HOST
    # hookrun has a bug. The owner's log has the traceback.
    INTERNAL = "host.internal_error", HOST, LASTING
    # What `--app` names could not be imported, or is not an `App`.
    APP_NOT_LOADED = "host.app_not_loaded", CALLER
    # No plugin with that id is installed.
    UNKNOWN_PLUGIN = "host.unknown_plugin", CALLER
    # No task has that id.
    UNKNOWN_TASK = "host.unknown_task", CALLER
    # The call contradicts the stored task.
    TASK_CONFLICT = "host.task_conflict", CALLER
    # The task was cancelled. It can be finalized again.
    TASK_CANCELLED = "host.task_cancelled", HOST
    # The owner ended while it worked on the task. It can be finalized again.
    TASK_INTERRUPTED = "host.task_interrupted", HOST
    # A URL, header, proxy or file name breaks [the
    # rules](manifest.md#urls-that-a-hook-or-user-supplies).
    SOURCE_REFUSED = "host.source_refused", CALLER
    # `hookctl get` could not fetch the URL.
    DOWNLOAD_FAILED = "host.download_failed", HOST
    # A backup could not be written, read or unpacked.
    BACKUP_FAILED = "host.backup_failed", HOST
    # The file is a damaged backup, or none at all.
    BACKUP_INVALID = "host.backup_invalid", CALLER
    # An extra of hookrun's is not installed. The message names it.
    EXTRA_MISSING = "host.extra_missing", HOST, LASTING
    # The console cannot listen on its address.
    CANNOT_LISTEN = "host.cannot_listen", HOST


class StorageCode(Code):
    """The database."""

    # Another process still owned the home after `lock_timeout`, or a copy of a node's home runs.
    HOME_LOCKED = "host.home_locked", HOST
    # A newer hookrun wrote the home or the backup. It is left as it is.
    HOME_TOO_NEW = "host.home_too_new", HOST, LASTING
    # Only hookrun 0.1.0 gives this, for a home that its owner has yet to migrate.
    HOME_OUTDATED = "host.home_outdated", HOST, LASTING
    # The disk is full. Calls work again once there is room, with no restart.
    FULL = "host.storage_full", HOST
    # Another program held SQLite's write lock for 5 s, or a lock in PostgreSQL for four fifths of
    # `cluster.timeout`.
    LOCKED = "host.storage_locked", HOST
    # The file or a row is damaged. Restore a backup.
    CORRUPT = "host.storage_corrupt", HOST, LASTING
    # The file was moved, deleted or replaced while it was open, so restart the owner. In `status`,
    # the file is older than the packages beside it.
    REPLACED = "host.storage_replaced", HOST, LASTING
    # The database cannot be reached, read or written.
    UNAVAILABLE = "host.storage_unavailable", HOST
    # 16,384 writes are queued, this one waited for 30 s, or a plugin ran out of time while it
    # waited for the database.
    BUSY = "host.storage_busy", HOST
    # The supervisor has closed.
    CLOSED = "host.storage_closed", HOST
    # A write was refused because its plugin is being changed.
    AUTHORITY_PENDING = "host.authority_pending", HOST
    # A write was refused because its plugin has changed or ended since the work began.
    AUTHORITY_REVOKED = "host.authority_revoked", HOST, LASTING
    # A commit gave no clear answer. Look at what is stored before you repeat the call.
    OUTCOME_UNKNOWN = "host.outcome_unknown", HOST, LASTING
    # Another node changed the tenant's plugins during the call, or is installing that plugin.
    STALE = "host.node_stale", HOST
    # The `postgres` extra is not installed.
    DRIVER_MISSING = "host.database_driver_missing", HOST, LASTING
    # PostgreSQL's database is missing or not in UTF8, or its schema is missing, holds other tables,
    # or is older or newer than this hookrun.
    WRONG_SCHEMA = "host.database_wrong_schema", HOST, LASTING
    # The secret key is missing, is malformed or is not the cluster's.
    WRONG_KEY = "host.database_wrong_key", HOST, LASTING
    # PostgreSQL refuses the role, its password, or something that it tried.
    WRONG_ROLE = "host.database_wrong_role", HOST, LASTING


class TenantCode(Code):
    """Tenants."""

    # The tenant has used its `cpu_per_minute`. The message says when to try again.
    BUDGET_SPENT = "host.tenant.budget_spent", HOST
    # The tenant has as many plugins as its limit allows.
    TOO_MANY_PLUGINS = "host.tenant.too_many_plugins", CALLER
    # `hookctl` was given the name of a tenant that has stored nothing.
    UNKNOWN = "host.tenant.unknown", CALLER
    # A named tenant asked for what only the default one has, such as a download hook.
    DEFAULT_ONLY = "host.tenant.default_only", CALLER


class PostCode(Code):
    """Deliveries."""

    # An attempt failed, and another will be made.
    RETRYABLE = "plugin.post.retryable", PLUGIN
    # The delivery cannot be made. Its `reason` says why.
    PERMANENT = "plugin.post.permanent", CALLER
    # The queue was full. The reason is `queue_capacity`.
    ADMISSION_REJECTED = "plugin.post.admission_rejected", HOST
    # The delivery has used up its attempts or its time.
    DEAD_LETTER = "plugin.post.dead_letter", PLUGIN, LASTING
    # No delivery has that id.
    UNKNOWN_DELIVERY = "host.unknown_delivery", CALLER
    # The delivery is not a dead letter, or its plugin cannot take it now.
    NOT_REPLAYABLE = "host.not_replayable", CALLER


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

"""The codes of the calls that a plugin makes to the host."""

from hookrun.protocol.codes.faults import CALLER, HOST, LASTING, PLUGIN, Code


class CapabilityCode(Code):
    """A plugin's calls to the host."""

    # The permission is not granted, or the host lacks the program behind it.
    UNAVAILABLE = "plugin.capability.unavailable", PLUGIN, LASTING
    # The call cannot be made in this hook.
    DISALLOWED_IN_PHASE = "plugin.capability.disallowed_in_phase", PLUGIN, LASTING
    # An argument is wrong. The message names it.
    BAD_ARGS = "plugin.capability.bad_args", PLUGIN, LASTING
    # The host has no such call.
    UNKNOWN = "plugin.capability.unknown", PLUGIN, LASTING
    # The plugin's unanswered calls are too many, or hold too many bytes.
    TOO_MANY_CALLS = "host.too_many_calls", PLUGIN
    # The reply does not fit in the plugin's heap.
    REPLY_TOO_LARGE = "host.reply_too_large", PLUGIN, LASTING
    # `responseType` is `json`, and the body is empty or is not JSON.
    REPLY_NOT_JSON = "host.reply_not_json", PLUGIN, LASTING
    # The plugin's `storage` or `fs.storage` is full. Nothing was written.
    QUOTA_EXCEEDED = "plugin.storage.quota_exceeded", PLUGIN, LASTING
    # The value has no JSON form, as when it holds `NaN`.
    NOT_SERIALIZABLE = "plugin.storage.value_not_serializable", PLUGIN, LASTING
    # The key's version is not the one that `compareAndSet` was given.
    CAS_MISMATCH = "plugin.storage.cas_mismatch", PLUGIN
    # `crypto.aes` could not decrypt the data.
    DECRYPTION_FAILED = "host.decryption_failed", PLUGIN, LASTING
    # The application's `notifier` raised, or no URL of `notify.urls` took the notification.
    NOTIFIER_FAILED = "host.notifier_failed", CALLER
    # The plugin has 100 live timers already. The code is spelled as Motrix spells it.
    TIMER_QUOTA_EXCEEDED = "timer_quota_exceeded", PLUGIN
    # `URL` was given text that is no URL. The code is spelled as Node spells it.
    UNPARSABLE_URL = "ERR_INVALID_URL", PLUGIN, LASTING


class HttpCode(Code):
    """A plugin's requests. A plugin answers for the servers that it chooses to ask."""

    # The URL, or a redirect's, is not a valid absolute one.
    INVALID_URL = "plugin.http.invalid_url", PLUGIN, LASTING
    # Its scheme is neither `http` nor `https`.
    SCHEME_NOT_ALLOWED = "plugin.http.scheme_not_allowed", PLUGIN, LASTING
    # It is not among the plugin's hosts, or it holds credentials.
    HOST_NOT_PERMITTED = "plugin.http.host_not_permitted", PLUGIN, LASTING
    # A plugin may not choose a proxy.
    GUEST_PROXY_NOT_ALLOWED = "plugin.http.guest_proxy_not_allowed", PLUGIN, LASTING
    # `responseType` is missing.
    RESPONSE_TYPE_REQUIRED = "plugin.http.response_type_required", PLUGIN, LASTING
    # `timeoutMs` passed.
    TIMEOUT = "plugin.http.timeout", PLUGIN
    # The request's `signal` fired.
    ABORTED = "plugin.http.aborted", PLUGIN
    # DNS, the connection, TLS or the protocol failed.
    NETWORK = "plugin.http.network", PLUGIN
    # The server redirected, and `redirect` is `error`.
    REDIRECT_NOT_ALLOWED = "plugin.http.redirect_not_allowed", PLUGIN, LASTING
    # The server redirected too often.
    TOO_MANY_REDIRECTS = "plugin.http.too_many_redirects", PLUGIN, LASTING
    # The response is past a limit, which the message names.
    RESPONSE_TOO_LARGE = "plugin.http.response_too_large", PLUGIN, LASTING
    # The [network policy](network.md#the-policy) refuses every address of the host.
    ADDRESS_REFUSED = "host.address_refused", PLUGIN, LASTING
    # The plugin's requests together hold too much. Make fewer at once.
    BUFFER_FULL = "host.http_buffer_full", PLUGIN


class FileCode(Code):
    """A plugin's files."""

    # There is no such file or library.
    NOT_FOUND = "plugin.fs.not_found", PLUGIN, LASTING
    # The path is not a plain file's.
    NOT_A_FILE = "plugin.fs.not_a_file", PLUGIN, LASTING
    # The name is taken, and `overwrite` is false.
    OVERWRITE_REQUIRED = "plugin.fs.overwrite_required", PLUGIN, LASTING
    # The path leaves its folder, by `..`, from the root or through a link.
    OUTSIDE_SANDBOX = "plugin.fs.path_outside_sandbox", PLUGIN, LASTING
    # The path has over 4,096 characters or 64 parts, or too long a name for the volume.
    PATH_TOO_LONG = "plugin.fs.path_too_long", PLUGIN, LASTING
    # Three readers are open already.
    TOO_MANY_READERS = "plugin.fs.too_many_readers", PLUGIN, LASTING
    # One read would give more than its limit, or than the plugin's heap can take.
    CHUNK_TOO_LARGE = "plugin.fs.chunk_too_large", PLUGIN, LASTING
    # The call works only during a download's hook.
    OUTSIDE_HOOK = "plugin.fs.task.not_available_outside_hook", PLUGIN, LASTING
    # The volume failed, or is full.
    FAILED = "host.file_operation_failed", HOST


class FfmpegCode(Code):
    """ffmpeg."""

    # The output [may not go there](files-and-media.md#paths) in this hook.
    DESTINATION_DISALLOWED = "plugin.ffmpeg.destination_phase_disallowed", PLUGIN, LASTING
    # The output passed `files.staging_bytes`.
    STAGING_QUOTA_EXCEEDED = "plugin.ffmpeg.staging_quota_exceeded", PLUGIN, LASTING
    # ffmpeg did not start.
    SPAWN_ERROR = "plugin.ffmpeg.spawn_error", HOST
    # The job failed, timed out or was aborted.
    EXIT_NONZERO = "plugin.ffmpeg.exit_nonzero", PLUGIN
    # A probe took over 30 s.
    PROBE_TIMEOUT = "plugin.ffmpeg.probe_timeout", PLUGIN


class ReleaseCode(Code):
    """Release names and archives. Each is the fault of the download, and not of the plugin."""

    # Four among 250 names each took over 3 s to read.
    NAMES_TOO_SLOW = "host.releases.too_slow", CALLER
    # A member is a link or a device, leaves its folder, or has too long or deep a path.
    ARCHIVE_UNSAFE = "host.archive.unsafe", CALLER
    # The archive passes one of the limits `files.unpacked_*`.
    ARCHIVE_TOO_LARGE = "host.archive.too_large", CALLER
    # The archive needs a password.
    ARCHIVE_ENCRYPTED = "host.archive.encrypted", CALLER
    # A checksum is wrong, a part is missing, or the file is no archive.
    ARCHIVE_DAMAGED = "host.archive.damaged", CALLER
    # The archive uses a feature that libarchive lacks.
    ARCHIVE_UNSUPPORTED = "host.archive.unsupported", CALLER

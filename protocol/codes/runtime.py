"""Codes of hooks, commands and the plugin lifecycle."""

from enum import StrEnum


class HookCode(StrEnum):
    INPUT_INVALID = "plugin.hook.input_invalid"
    OUTPUT_INVALID = "plugin.hook.output_invalid"
    NOT_REGISTERED = "plugin.hook.not_registered"
    TIMEOUT = "plugin.hook.timeout"
    ABORTED = "plugin.hook.aborted"
    WORKER_CRASHED = "plugin.hook.worker_crashed"
    PERMISSION_DENIED = "plugin.hook.permission_denied"
    PROTOCOL_VIOLATION = "plugin.hook.concurrent_protocol_violation"
    CIRCUIT_OPEN = "host.circuit_open"


class RuntimeCode(StrEnum):
    FAULT = "plugin.runtime.fault"
    BOOT_FAILED = "plugin.runtime.boot_failed"
    REENTRANT_CALL = "plugin.runtime.reentrant_call"
    GENERATION_STALE = "plugin.runtime.permission_generation_stale"
    ADMISSION_CLOSED = "plugin.runtime.admission_closed"
    IDENTITY_CHANGED = "plugin.runtime.executable_identity_changed"
    PARSE_ERROR = "plugin.bundle.parse_error"
    CAPABILITY_AT_TOP_LEVEL = "plugin.lifecycle.activation_capability_violation"
    CAP_EXCEEDED = "plugin.lifecycle.activation_cap_exceeded"
    DEACTIVATE_TIMEOUT = "plugin.lifecycle.deactivate_timeout"
    SHUTTING_DOWN = "plugin.activation.host_shutting_down"
    QUEUE_FULL = "host.queue_full"
    QUEUE_TIMEOUT = "host.queue_timeout"
    WORKER_LOST = "host.worker_lost"
    UNCONFINED = "host.confinement_unavailable"


class CommandCode(StrEnum):
    ACCESS_DENIED = "plugin.command.access_denied"
    CHAIN_TOO_DEEP = "plugin.command.chain_too_deep"
    NOT_AVAILABLE = "plugin.command.not_available"
    NOT_PUBLIC = "plugin.command.not_public"
    CALLER_THROTTLED = "plugin.command.caller_throttled"
    RATE_LIMITED = "plugin.command.rate_limited"
    ARGS_TOO_LARGE = "plugin.command.args_too_large"
    ARGS_INVALID = "plugin.command.args_invalid"
    ACTIVATION_TIMEOUT = "plugin.command.activation_timeout"
    HANDLER_THREW = "plugin.command.handler_threw"
    RESULT_TOO_LARGE = "plugin.command.result_too_large"
    RESULT_INVALID = "plugin.command.result_invalid"
    SCHEMA_COMPILE_FAILED = "plugin.command.schema_compile_failed"
    NOT_FOUND = "plugin.commands.not_found"


class CapabilityCode(StrEnum):
    UNAVAILABLE = "plugin.capability.unavailable"
    DISALLOWED_IN_PHASE = "plugin.capability.disallowed_in_phase"
    BAD_ARGS = "plugin.capability.bad_args"
    UNKNOWN = "plugin.capability.unknown"
    TOO_MANY_CALLS = "host.too_many_calls"

"""The codes of running a plugin's or a sandbox's code."""

from hookrun.protocol.codes.faults import CALLER, HOST, LASTING, PLUGIN, VERDICT, Code


class HookCode(Code):
    """Hooks."""

    # What was to go to a hook has the wrong shape, or is past a limit.
    INPUT_INVALID = "plugin.hook.input_invalid", CALLER
    # A hook's answer has the wrong shape, or is past a limit.
    OUTPUT_INVALID = "plugin.hook.output_invalid", PLUGIN, LASTING
    # The manifest declares a hook that the code does not register.
    NOT_REGISTERED = "plugin.hook.not_registered", PLUGIN, LASTING
    # The deadline passed. `details["killed"]` is set if the worker had to be killed.
    TIMEOUT = "plugin.hook.timeout", PLUGIN
    # The hook or command that made the call has ended, or has passed its deadline.
    ABORTED = "plugin.hook.aborted", HOST
    # The worker died of a signal or a full heap.
    WORKER_CRASHED = "plugin.hook.worker_crashed", PLUGIN
    # The plugin lacks a permission, or its role may not do that.
    PERMISSION_DENIED = "plugin.hook.permission_denied", PLUGIN, LASTING
    # The worker sent something that the SDK never sends.
    PROTOCOL_VIOLATION = "plugin.hook.concurrent_protocol_violation", PLUGIN
    # The plugin keeps failing, so [its breaker](supervision.md#the-breaker) did not let it be
    # asked.
    CIRCUIT_OPEN = "host.circuit_open", PLUGIN
    # `hookctl try` found that the plugin would have been passed over.
    NOT_RUN = "host.hook_not_run", CALLER
    # A plugin called `reject()`. The error is a `Rejected`, and has the `reason`.
    REJECTED = "plugin.hook.rejected", VERDICT
    # The plugin handles a hook or an event that the application has not declared.
    UNDECLARED = "plugin.hook.undeclared", PLUGIN, LASTING


class RuntimeCode(Code):
    """Workers."""

    # The plugin threw. `details` has its `guest_code` and `stack`.
    FAULT = "plugin.runtime.fault", PLUGIN
    # No worker could be started.
    BOOT_FAILED = "plugin.runtime.boot_failed", HOST
    # The call would enter a plugin that is waiting for it.
    REENTRANT_CALL = "plugin.runtime.reentrant_call", CALLER
    # A change to the plugin, such as an upgrade, aborted the call.
    GENERATION_STALE = "plugin.runtime.permission_generation_stale", HOST
    # The plugin is being upgraded, or is having its permissions changed.
    ADMISSION_CLOSED = "plugin.runtime.admission_closed", HOST
    # The installed code was altered on disk.
    IDENTITY_CHANGED = "plugin.runtime.executable_identity_changed", CALLER
    # The code has a syntax error, imports what it may not, or threw at its top level.
    PARSE_ERROR = "plugin.bundle.parse_error", PLUGIN, LASTING
    # The code called the host from its top level.
    CAPABILITY_AT_TOP_LEVEL = "plugin.lifecycle.activation_capability_violation", PLUGIN, LASTING
    # All of `workers.max_active` stayed busy, or were waiting for this very call.
    CAP_EXCEEDED = "plugin.lifecycle.activation_cap_exceeded", HOST
    # `onDeactivate` overran, and the worker was killed.
    DEACTIVATE_TIMEOUT = "plugin.lifecycle.deactivate_timeout", PLUGIN
    # The call outlasted `timeouts.shutdown`.
    SHUTTING_DOWN = "plugin.activation.host_shutting_down", HOST
    # `workers.queue_length` calls were already waiting for the plugin.
    QUEUE_FULL = "host.queue_full", HOST
    # The call waited for longer than `timeouts.queue`.
    QUEUE_TIMEOUT = "host.queue_timeout", HOST
    # The fork server died. The next call starts another.
    WORKER_LOST = "host.worker_lost", HOST
    # The kernel lacks Landlock or seccomp, and `require_confinement` is set.
    UNCONFINED = "host.confinement_unavailable", HOST, LASTING
    # This warning says that the plugin is in quarantine.
    QUARANTINED = "host.plugin_quarantined", CALLER


class FunctionCode(Code):
    """An application's functions."""

    # The application has no function of that name.
    UNKNOWN = "plugin.function.unknown", PLUGIN, LASTING
    # The function raised, or returned what cannot be sent. The application's log says which.
    FAILED = "plugin.function.failed", PLUGIN


class SandboxCode(Code):
    """Sandboxes. The code in a sandbox stands where a plugin would."""

    # The code threw.
    THREW = "host.sandbox.threw", PLUGIN
    # The code could not be compiled.
    SYNTAX_ERROR = "host.sandbox.syntax_error", PLUGIN, LASTING
    # The call ran past `timeout`, or `source` past `load_timeout`.
    TIMEOUT = "host.sandbox.timeout", PLUGIN
    # The heap is full, or the code threw `null`, as the engine does then.
    OUT_OF_MEMORY = "host.sandbox.out_of_memory", PLUGIN
    # The code went past `max_calls`. It cannot catch this.
    TOO_MANY_CALLS = "host.sandbox.too_many_calls", PLUGIN
    # The process ended for another reason.
    CRASHED = "host.sandbox.crashed", PLUGIN
    # The result cannot be JSON, or is not what `returns` says.
    RESULT_INVALID = "host.sandbox.result_invalid", PLUGIN, LASTING
    # The result is over `max_bytes`.
    RESULT_TOO_LARGE = "host.sandbox.result_too_large", PLUGIN, LASTING
    # `call` was given a name that is not a function's.
    NOT_FOUND = "host.sandbox.function_not_found", CALLER


class CommandCode(Code):
    """Commands."""

    # The id is malformed, or is not in the caller's `invokesCommands`.
    ACCESS_DENIED = "plugin.command.access_denied", CALLER
    # Eight calls are nested already.
    CHAIN_TOO_DEEP = "plugin.command.chain_too_deep", CALLER
    # The command's plugin is not installed, cannot run, or is being changed.
    NOT_AVAILABLE = "plugin.command.not_available", CALLER
    # The command is not declared, or is not public.
    NOT_PUBLIC = "plugin.command.not_public", CALLER
    # Ten calls within a minute had invalid arguments. This lasts five minutes.
    CALLER_THROTTLED = "plugin.command.caller_throttled", CALLER
    # A plugin may call another ten times at once, and regains ten calls a second.
    RATE_LIMITED = "plugin.command.rate_limited", CALLER
    # The arguments are over 256 KiB of JSON.
    ARGS_TOO_LARGE = "plugin.command.args_too_large", CALLER
    # The arguments break the schema, or are nested over 64 levels deep.
    ARGS_INVALID = "plugin.command.args_invalid", CALLER
    # The command's plugin did not start in time.
    ACTIVATION_TIMEOUT = "plugin.command.activation_timeout", PLUGIN
    # The command threw, timed out, crashed or was never registered.
    HANDLER_THREW = "plugin.command.handler_threw", PLUGIN
    # The result is over 256 KiB of JSON.
    RESULT_TOO_LARGE = "plugin.command.result_too_large", PLUGIN, LASTING
    # The result breaks the schema, or is nested over 64 levels deep.
    RESULT_INVALID = "plugin.command.result_invalid", PLUGIN, LASTING
    # A schema's `pattern` does not compile, or a check took over a second.
    SCHEMA_COMPILE_FAILED = "plugin.command.schema_compile_failed", PLUGIN, LASTING
    # The application called a command that is not declared, or not registered.
    NOT_FOUND = "plugin.commands.not_found", PLUGIN, LASTING

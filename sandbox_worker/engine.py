"""QuickJS with the guest SDK loaded. The fork server builds one, and each worker inherits it."""

from collections.abc import Callable
from typing import Literal

import msgspec

# Not the `quickjs` package around it, whose thread pool is slow to import and of no use here.
from _quickjs import Context, JSException

from hookrun.protocol import limits
from hookrun.protocol.calls.crypto import RANDOM_BYTES
from hookrun.protocol.messages import RunCode
from hookrun.sandbox_worker.bridge import Bridge
from hookrun.sandbox_worker.bundle import (
    MODULE_NAME,
    find_imports,
    link_sdk,
    redirect_imports,
)
from hookrun.sandbox_worker.native import Native, track_rejections
from hookrun.sandbox_worker.scripts import Scripts
from hookrun.sandbox_worker.web_modules import WebModules

# Beside the plugin's own heap: the densest 2 MiB message takes about 25 MB once decoded.
HEAP_HEADROOM = 32 * limits.MIB
_COLLECTION_PADDING = 512 * limits.KIB
_STACK_BYTES = 4 * limits.MIB
# With less than this left, the engine may have failed to allocate even the error.
_NEARLY_FULL = 64 * limits.KIB
# Every module has the same name, so stack traces tell the SDK's frames by their line numbers,
# which start past the end of any bundle.
_SDK_FIRST_LINE = limits.MIB
# What is compiled later starts past the bundle's own end, and past any text that it may evaluate.
_LEAST_LINES = 64 * limits.KIB
# Exporting a name that does not exist fails after all parsing, and before anything is kept or run.
_PARSED = "hookrun$parsed"

_SDK_SETTINGS = {
    "callsInFlight": limits.CALLS_IN_FLIGHT,
    "chunkBytes": limits.CHUNK_BYTES,
    "messageBytes": limits.MESSAGE_BYTES,
    "metadataKeyBytes": limits.METADATA_KEY_BYTES,
    "metadataValueBytes": limits.METADATA_VALUE_BYTES,
    "patches": limits.PATCHES,
    "randomBytes": RANDOM_BYTES,
}

# What the open entry needs next. A number is the milliseconds until its next timer.
Need = Literal["drain", "reply", "stalled", "closed", "exhausted"] | float


class Engine:
    """Calls into the SDK raise `JSException` only when the heap is full."""

    def __init__(self) -> None:
        web_modules = WebModules()
        self.bridge = Bridge(web_modules)
        self._heap_bytes = 0
        context = self._context = Context()
        native = self._native = Native.of(context)
        # The SDK takes these off the global object before any guest code can see them.
        context.add_callable("hostSend", self.bridge.send)
        context.add_callable("hostAsk", self.bridge.ask)
        context.add_callable("hostTake", self.bridge.take)
        context.add_callable("hostMayHaveFilled", self._heap_may_have_filled)
        context.set("hostSettings", msgspec.json.encode(_SDK_SETTINGS).decode())
        context.module("\n" * _SDK_FIRST_LINE + link_sdk() + web_modules.sharing())

        self._open = context.eval("sdk.open")
        self._abort = context.eval("sdk.abort")
        self._reply = context.eval("sdk.reply")
        self._describe_bundle = context.eval("sdk.describeBundle")
        self._evaluating = context.eval("sdk.evaluating")
        self._unparsable = context.eval("sdk.unparsable")
        self.advance: Callable[[], Need] = context.eval("sdk.advance")
        self.fire_timer: Callable[[], None] = context.eval("sdk.fireTimer")
        self._tracker = native and track_rejections(native)
        self._scripts = native and Scripts(native, context.eval("sdk.compiled"))
        context.eval("delete globalThis.sdk")
        # The engine next collects when its heap has grown by half. In a worker that copies every
        # inherited page, so collect now, with the heap padded: a small plugin then never does.
        context.eval(f"[new ArrayBuffer({_COLLECTION_PADDING}), {{}}].length")

    def limit(self, heap_mb: int, headroom: int = HEAP_HEADROOM) -> None:
        self._heap_bytes = heap_mb * limits.MIB + headroom
        self._context.set_memory_limit(self._heap_bytes)
        self._context.set_max_stack_size(_STACK_BYTES)

    def open(self, entry: bytes) -> None:
        self._open(self._context.parse_json(entry.decode()))

    def run_at_once(self, entry: bytes) -> bool:
        """Open the entry, and close it too if its handler awaited nothing and left nothing."""
        exit = self._open(self._context.parse_json(entry.decode()))
        return exit is not None and not self.drain() and self.bridge.send(exit, False) == ""

    def abort(self, message: bytes) -> None:
        self._abort(self._context.parse_json(message.decode()))

    def reply(self, call: int, reply: bytes, attachment: bytes | bytearray | None) -> None:
        bridge = self.bridge
        bridge.reply, bridge.attachment = reply, attachment or b""
        # A float, because the binding wraps integers at 2**31.
        self._reply(float(call), None if attachment is None else len(attachment))
        bridge.reply = bridge.attachment = b""

    def evaluate(self, source: str, imports: list[int] | None, specifier: str) -> None:
        """Run the bundle inside the open `Load`."""
        source = source.removeprefix("\ufeff")
        lines = min(max(source.count("\n") + 1, _LEAST_LINES), _SDK_FIRST_LINE)
        self._describe_bundle(lines, "//# sourceMappingURL=" in source)
        if "\0" in source:
            line = source.count("\n", 0, source.index("\0")) + 1
            self._unparsable(
                "SyntaxError: the bundle holds a NUL character: save it as UTF-8, and write the "
                "character as \\0",
                f"    at {MODULE_NAME}:{line}",
            )
            return
        if imports is None:
            imports = find_imports(source, self._parses)
        try:
            evaluation = self._context.module(redirect_imports(source, imports))
        except JSException as error:
            if is_exhaustion(error):
                raise
            message, _, stack = str(error).partition("\n")
            if "could not load module" in message:
                message += f": only {specifier} can be imported, so bundle everything else"
            self._unparsable(message.replace(MODULE_NAME, specifier), stack)
        else:
            self._evaluating(evaluation, msgspec.json.encode(imports).decode())

    def drain(self) -> bool:
        """Run promise jobs until none is left. Returns whether there were any."""
        run_one, any_ran = self._context.execute_pending_job, False
        while True:
            try:
                while run_one():
                    any_ran = True
            except JSException as error:
                # Otherwise a finalization callback threw, which concerns nobody.
                if is_exhaustion(error):
                    raise
                any_ran = True
            else:
                return any_ran

    def run_code(self, entry: RunCode) -> None:
        self.open(msgspec.json.encode(msgspec.structs.replace(entry, code="")))
        if self._scripts:
            self._scripts.start(entry)
        else:
            self._unparsable("Sandboxes need a 64-bit build of the quickjs-ng package", "")

    def heap_is_full(self) -> bool:
        """Slow: it walks the heap."""
        used: int = self._context.memory()["malloc_size"]
        return used > self._heap_bytes - _NEARLY_FULL

    def keep_collecting(self) -> None:
        """Call between entries. Waiting for the heap to grow by half may mean waiting for ever."""
        if native := self._native:
            latest = self._heap_bytes * 7 // 8
            if native.api.JS_GetGCThreshold(native.runtime) > latest > 0:
                native.api.JS_SetGCThreshold(native.runtime, latest)

    def _heap_may_have_filled(self) -> bool:
        """False only if it has not in this entry, though unwinding may have emptied it since.

        Before it makes an object, an error included, the engine raises the size at which it next
        collects to no less than the heap's. Only `keep_collecting` lowers one past the limit.
        """
        if not (native := self._native):
            return True
        next_collection: int = native.api.JS_GetGCThreshold(native.runtime)
        return next_collection > self._heap_bytes - _NEARLY_FULL

    def _parses(self, source: str) -> bool:
        try:
            self._context.module(f"{source}\n;export{{{_PARSED}}}")
        except JSException as error:
            if is_exhaustion(error):
                raise
            return _PARSED in str(error)
        return True


def is_exhaustion(error: Exception) -> bool:
    # With no room for an error the engine throws null, and the binding may fail to describe that.
    return str(error).startswith(("InternalError: out of memory", "null\n", "(Failed obtaining"))

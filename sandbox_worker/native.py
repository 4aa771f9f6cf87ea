"""The parts of the engine's C API that the binding exports but does not wrap.

Reaching them takes two pointers from inside the binding's `Context`, so with a binding of any other
shape we do without. No call made here may run guest code that reaches the bridge: the binding
expects to have released the interpreter's lock itself.
"""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Self

import _quickjs

# In 64-bit builds: the runtime's address, the context's, and six words that are not ours to read.
_CONTEXT_BYTES = object.__basicsize__ + 64
_TAG_EXCEPTION = 6


class Value(ctypes.Structure):
    _fields_ = (("payload", c_int64), ("tag", c_int64))

    @property
    def failed(self) -> bool:
        return bool(self.tag == _TAG_EXCEPTION)


class EvalOptions(ctypes.Structure):
    _fields_ = (("version", c_int), ("flags", c_int), ("filename", c_char_p), ("line", c_int))


Tracker = ctypes.CFUNCTYPE(None, c_void_p, Value, Value, c_bool, c_void_p)
_SIGNATURES = {
    "JS_Call": (Value, [c_void_p, Value, Value, c_int, POINTER(Value)]),
    "JS_Eval2": (Value, [c_void_p, c_char_p, c_size_t, POINTER(EvalOptions)]),
    "JS_FreeValue": (None, [c_void_p, Value]),
    "JS_GetException": (Value, [c_void_p]),
    "JS_GetGCThreshold": (c_size_t, [c_void_p]),
    "JS_GetGlobalObject": (Value, [c_void_p]),
    "JS_GetPropertyStr": (Value, [c_void_p, Value, c_char_p]),
    "JS_GetRuntime": (c_void_p, [c_void_p]),
    "JS_SetGCThreshold": (None, [c_void_p, c_size_t]),
    "JS_SetHostPromiseRejectionTracker": (None, [c_void_p, Tracker, c_void_p]),
    "JS_SetPropertyStr": (c_int, [c_void_p, Value, c_char_p, Value]),
}


class Native:
    def __init__(self, api: ctypes.PyDLL, runtime: int, realm: int) -> None:
        self.api = api
        self.runtime = runtime
        self.realm = realm

    @classmethod
    def of(cls, context: _quickjs.Context) -> Self | None:
        api = ctypes.PyDLL(_quickjs.__file__)
        exported = all(hasattr(api, name) for name in _SIGNATURES)
        if not exported or _quickjs.Context.__basicsize__ != _CONTEXT_BYTES:
            return None
        for name, signature in _SIGNATURES.items():
            function = getattr(api, name)
            function.restype, function.argtypes = signature
        runtime, realm = (c_void_p * 2).from_address(id(context) + object.__basicsize__)
        if not (runtime and realm) or api.JS_GetRuntime(realm) != runtime:
            return None
        return cls(api, runtime, realm)

    def sdk_member(self, name: bytes) -> Value:
        """The SDK keeps it alive. A reference of ours would be a leak when the engine is freed."""
        api, realm = self.api, self.realm
        everything = api.JS_GetGlobalObject(realm)
        sdk = api.JS_GetPropertyStr(realm, everything, b"sdk")
        member: Value = api.JS_GetPropertyStr(realm, sdk, name)
        for value in (member, sdk, everything):
            api.JS_FreeValue(realm, value)
        return member


def track_rejections(native: Native) -> object:
    """Have the engine call `sdk.rejected` and `sdk.handled`. Keep the result while it runs."""
    api, realm = native.api, native.realm
    rejected, handled = native.sdk_member(b"rejected"), native.sdk_member(b"handled")

    def track(_realm: int, promise: Value, _reason: Value, is_handled: bool, _: object) -> None:
        result = api.JS_Call(realm, handled if is_handled else rejected, promise, 1, promise)
        # A full heap or stack costs this one report, and must not surface as the guest's error.
        api.JS_FreeValue(realm, api.JS_GetException(realm) if result.failed else result)

    tracker = Tracker(track)
    api.JS_SetHostPromiseRejectionTracker(native.runtime, tracker, None)
    return tracker

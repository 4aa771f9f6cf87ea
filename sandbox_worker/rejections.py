"""Tells the guest SDK which rejected promises have no handler.

The engine has a hook for this, which the binding exports but does not wrap. Reaching it takes two
pointers from inside the binding's `Context`, so with a binding of any other shape we do without.
"""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p

import _quickjs
import quickjs

# In 64-bit builds: the runtime's address, the context's, and six words that are not ours to read.
_CONTEXT_BYTES = object.__basicsize__ + 64
_TAG_EXCEPTION = 6


class _Value(ctypes.Structure):
    _fields_ = (("payload", c_int64), ("tag", c_int64))


_Tracker = ctypes.CFUNCTYPE(None, c_void_p, _Value, _Value, c_bool, c_void_p)
_SIGNATURES = {
    "JS_Call": (_Value, [c_void_p, _Value, _Value, c_int, ctypes.POINTER(_Value)]),
    "JS_FreeValue": (None, [c_void_p, _Value]),
    "JS_GetException": (_Value, [c_void_p]),
    "JS_GetGlobalObject": (_Value, [c_void_p]),
    "JS_GetPropertyStr": (_Value, [c_void_p, _Value, c_char_p]),
    "JS_GetRuntime": (c_void_p, [c_void_p]),
    "JS_SetHostPromiseRejectionTracker": (None, [c_void_p, _Tracker, c_void_p]),
}


def track_rejections(context: quickjs.Context) -> object:
    """Have the engine call `sdk.rejected` and `sdk.handled`. Keep the result while it runs."""
    engine = ctypes.PyDLL(_quickjs.__file__)
    exported = all(hasattr(engine, name) for name in _SIGNATURES)
    if not exported or quickjs.Context.__basicsize__ != _CONTEXT_BYTES:
        return None
    for name, signature in _SIGNATURES.items():
        function = getattr(engine, name)
        function.restype, function.argtypes = signature
    runtime, realm = (c_void_p * 2).from_address(id(context) + object.__basicsize__)
    if not realm or engine.JS_GetRuntime(realm) != runtime:
        return None

    def borrowed(value: _Value) -> _Value:
        """The SDK keeps it alive. A reference of ours would be a leak when the engine is freed."""
        engine.JS_FreeValue(realm, value)
        return value

    sdk = engine.JS_GetPropertyStr(realm, borrowed(engine.JS_GetGlobalObject(realm)), b"sdk")
    rejected = borrowed(engine.JS_GetPropertyStr(realm, sdk, b"rejected"))
    handled = borrowed(engine.JS_GetPropertyStr(realm, sdk, b"handled"))
    engine.JS_FreeValue(realm, sdk)

    def track(_realm: int, promise: _Value, _reason: _Value, is_handled: bool, _: object) -> None:
        result = engine.JS_Call(realm, handled if is_handled else rejected, promise, 1, promise)
        # A full heap or stack costs this one report, and must not surface as the guest's error.
        failed = result.tag == _TAG_EXCEPTION
        engine.JS_FreeValue(realm, engine.JS_GetException(realm) if failed else result)

    tracker = _Tracker(track)
    engine.JS_SetHostPromiseRejectionTracker(runtime, tracker, None)
    return tracker

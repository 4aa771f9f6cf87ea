"""Tells the guest SDK which rejected promises have no handler."""

from hookrun.sandbox_worker.native import Native, Tracker, Value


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

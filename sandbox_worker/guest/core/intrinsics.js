// The SDK's files share one scope, and this one comes first. Its names shadow the globals in all the
// others, so a plugin that replaces `Promise` or wraps `JSON.stringify` changes only its own code.

export const { Array, ArrayBuffer, Error, InternalError, Map, Number, Object, Promise } = globalThis;
export const { RangeError, Set, String, Symbol, TypeError, Uint8Array, Uint32Array } = globalThis;
export const { encodeURIComponent, queueMicrotask } = globalThis;

const { parse, stringify } = globalThis.JSON;
export const JSON = { parse, stringify };

const { ceil, max, min } = globalThis.Math;
export const Math = { ceil, max, min };

// Monotonic milliseconds, which a plugin's fake `Date` cannot move.
export const now = globalThis.performance.now.bind(globalThis.performance);

// The SDK's files share one scope, and this one comes first. Its names shadow the globals in all the
// others, so a plugin that replaces `Promise` or wraps `JSON.stringify` changes only its own code.

export const { Array, ArrayBuffer, Error, InternalError, Map, Number, Object, Promise } = globalThis;
export const { RangeError, Set, String, Symbol, TypeError, Uint8Array, Uint32Array } = globalThis;
export const { BigInt, Date, DOMException, Iterator, Reflect, WeakMap } = globalThis;
export const { encodeURIComponent, queueMicrotask } = globalThis;

const { parse, stringify } = globalThis.JSON;
export const JSON = { parse, stringify };

const { abs, ceil, floor, max, min, round, trunc } = globalThis.Math;
export const Math = { abs, ceil, floor, max, min, round, trunc };

// Monotonic milliseconds, which a plugin's fake `Date` cannot move.
export const now = globalThis.performance.now.bind(globalThis.performance);

import { CLONE, requireArguments, toDictionary, toSequence } from "../core/idl.js";

const { Boolean, DataView, RegExp, SharedArrayBuffer } = globalThis;
const ERRORS = { Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
const WRAPPERS = [BigInt, Boolean, Number, String];
const OPAQUE = [FinalizationRegistry, Iterator, Promise, SharedArrayBuffer, Symbol, WeakMap, WeakRef, WeakSet];

const typedArrayName = Object.getOwnPropertyDescriptor(
  Object.getPrototypeOf(Uint8Array.prototype),
  Symbol.toStringTag,
).get;

export function structuredClone(value, options = undefined) {
  requireArguments(arguments.length, 1);
  const { transfer = [] } = toDictionary(options);
  const buffers = toSequence(transfer, "`transfer`");
  if (new Set(buffers).size < buffers.length) throw refusal("a buffer is listed twice in `transfer`");
  if (!buffers.every((each) => each instanceof ArrayBuffer && !each.detached)) {
    throw refusal("only an ArrayBuffer that is not detached can be transferred");
  }
  const copy = clone(value, new Map());
  for (const buffer of buffers) buffer.transfer(0);
  return copy;
}

function refusal(message) {
  return new DOMException(message, "DataCloneError");
}

function clone(value, copies) {
  const type = typeof value;
  if (type === "function" || type === "symbol") throw refusal(`a ${type} cannot be cloned`);
  if (type !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);

  const isPlain = Object.getPrototypeOf(value) === Object.prototype;
  const special = isPlain || Array.isArray(value) ? null : emptyCopy(value, copies);
  const copy = special ?? (Array.isArray(value) ? Object.assign([], { length: value.length }) : {});
  copies.set(value, copy);
  if (special === null) {
    for (const key of Object.keys(value)) {
      if (!Object.hasOwn(value, key)) continue;
      const member = clone(value[key], copies);
      // Assigning would reach an inherited setter, such as `__proto__`.
      if (key in copy && key !== "length") define(copy, key, member, true);
      else copy[key] = member;
    }
  } else if (copy instanceof Map) {
    const entries = Array.from(Map.prototype.entries.call(value));
    for (const [key, member] of entries) copy.set(clone(key, copies), clone(member, copies));
  } else if (copy instanceof Set) {
    for (const member of Array.from(Set.prototype.values.call(value))) copy.add(clone(member, copies));
  } else if (copy instanceof Error && Object.hasOwn(value, "cause")) {
    define(copy, "cause", clone(value.cause, copies));
  }
  return copy;
}

/** A copy without the values that it holds, or null for an ordinary object. */
function emptyCopy(value, copies) {
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(Date.prototype.getTime.call(value));
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof ArrayBuffer) return copyBuffer(value);
  if (ArrayBuffer.isView(value)) {
    const buffer = clone(value.buffer, copies);
    if (value instanceof DataView) return new DataView(buffer, value.byteOffset, value.byteLength);
    return new globalThis[typedArrayName.call(value)](buffer, value.byteOffset, value.length);
  }
  if (value instanceof DOMException) return new DOMException(value.message, value.name);
  if (Error.isError(value)) return copyError(value);
  const Wrapper = WRAPPERS.find((kind) => value instanceof kind);
  if (Wrapper) return Object(Wrapper.prototype.valueOf.call(value));
  if (value[CLONE]) return value[CLONE]();
  if (CLONE in value || OPAQUE.some((kind) => value instanceof kind)) {
    throw refusal(`${Object.prototype.toString.call(value)} cannot be cloned`);
  }
  return null;
}

function copyBuffer(buffer) {
  if (buffer.detached) throw refusal("a detached ArrayBuffer cannot be cloned");
  const copy = new ArrayBuffer(buffer.byteLength, buffer.resizable ? { maxByteLength: buffer.maxByteLength } : {});
  new Uint8Array(copy).set(new Uint8Array(buffer));
  return copy;
}

function copyError(error) {
  const { name, stack } = error;
  const Kind = Object.hasOwn(ERRORS, name) ? ERRORS[name] : Error;
  const copy = new Kind(Object.getOwnPropertyDescriptor(error, "message")?.value);
  if (typeof stack === "string") define(copy, "stack", stack);
  return copy;
}

function define(object, key, value, enumerable = false) {
  Object.defineProperty(object, key, { value, enumerable, writable: true, configurable: true });
}

// Binary data in the forms that plugins pass it.

import { ask, toJson } from "./bridge.js";

/** A view of the same memory where there is any. */
export function toBytes(data, name) {
  if (data instanceof Uint8Array) return data;
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  if (Array.isArray(data) && data.every((byte) => byte === (byte & 0xff))) {
    return Uint8Array.from(data);
  }
  throw new TypeError(`${name} must be a Uint8Array`);
}

/** Bytes, or a string as UTF-8. */
export function toBase64(data, name) {
  if (typeof data === "string") return ask("utf8.encode", data);
  return toBytes(data, name).toBase64();
}

/** A call's data, copied: a string as its JSON, which the worker sends as UTF-8, or bytes as base64. */
export function toAttachment(data, name) {
  return typeof data === "string" ? toJson(data) : toBytes(data, name).toBase64();
}

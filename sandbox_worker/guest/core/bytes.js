// Binary data in the forms that plugins pass it.

import { ask, toJson } from "./bridge.js";

// How much goes to one of the worker's services at a time.
export const PIECE_BYTES = 192 * 1024;

/** A view of the same memory where there is any. */
export function toBytes(data, name) {
  if ((data?.buffer ?? data)?.detached) return new Uint8Array(0);
  if (data instanceof Uint8Array) return data;
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer || data instanceof SharedArrayBuffer) return new Uint8Array(data);
  if (Array.isArray(data) && data.every((byte) => byte === (byte & 0xff))) {
    return Uint8Array.from(data);
  }
  throw new TypeError(`${name} must be a Uint8Array`);
}

export function concatenated(pieces) {
  const whole = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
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

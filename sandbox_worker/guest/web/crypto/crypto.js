// The global `crypto`. Its `subtle` is compiled only for a plugin that reads it.

import { ask } from "../../core/bridge.js";
import { defineInterface, INTERNAL, requireInternal } from "../../core/idl.js";
import { webModule } from "../../core/lazy.js";

const MOST_BYTES = 65_536;
const POOL_BYTES = 1024;

// Libraries ask for a few bytes at a time. This file is compiled after the fork, so no other worker has them.
let pool = new Uint8Array(0);

function randomBytes(count) {
  if (count > pool.length) pool = Uint8Array.fromBase64(ask("random", Math.max(count, POOL_BYTES)));
  const bytes = pool.subarray(0, count);
  pool = pool.subarray(count);
  return bytes;
}

export class Crypto {
  constructor(key) {
    requireInternal(key);
  }

  get subtle() {
    return webModule("crypto/subtle.js").subtle;
  }

  getRandomValues(array) {
    if (!ArrayBuffer.isView(array)) throw new TypeError("getRandomValues needs a typed array");
    if (!/int/i.test(array[Symbol.toStringTag])) {
      throw new DOMException("getRandomValues needs an array of integers", "TypeMismatchError");
    }
    if (array.byteLength > MOST_BYTES) {
      throw new DOMException(`getRandomValues fills at most ${MOST_BYTES} bytes`, "QuotaExceededError");
    }
    new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(randomBytes(array.byteLength));
    return array;
  }

  randomUUID() {
    const bytes = randomBytes(16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toHex().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  }
}

defineInterface(Crypto);

export const crypto = new Crypto(INTERNAL);

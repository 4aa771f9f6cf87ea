// Workers are forks of one engine, whose generator cannot be reseeded: all would draw the same
// numbers. This one draws from the kernel, and its pool is empty until after the fork.

import { ask } from "../core/bridge.js";

const POOL_BYTES = 4096;

let pool = new Uint32Array(0);
let drawn = 0;

export function random() {
  if (drawn === pool.length) {
    pool = new Uint32Array(Uint8Array.fromBase64(ask("random", POOL_BYTES)).buffer);
    drawn = 0;
  }
  return ((pool[drawn++] >>> 11) * 2 ** 32 + pool[drawn++]) / 2 ** 53;
}

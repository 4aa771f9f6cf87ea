// Bytes to and from the worker's services, in pieces, so that no copy of them fills the heap.

import { ask } from "../core/bridge.js";
import { PIECE_BYTES } from "../core/bytes.js";

/** Leave bytes for the next service that reads some. */
export function writeSpool(bytes) {
  let offset = 0;
  do {
    ask("spool.write", offset, bytes.subarray(offset, offset + PIECE_BYTES).toBase64());
    offset += PIECE_BYTES;
  } while (offset < bytes.length);
}

/** The bytes that the last service left, given the size that it answered with. */
export function readSpool(size) {
  const bytes = new Uint8Array(size);
  for (let offset = 0; offset < size; offset += PIECE_BYTES) {
    bytes.subarray(offset).setFromBase64(ask("spool.read", offset, PIECE_BYTES));
  }
  return bytes;
}

// The clock that a plugin reads. It is too coarse to time the processor's cache.

import { now } from "./intrinsics.js";

const TICKS_PER_MILLISECOND = 10;

// Set at the first reading: any earlier, it would tell the age of the fork server.
let clockOrigin = null;

/** Milliseconds since the first call. */
export function elapsed() {
  clockOrigin ??= now() - 1 / TICKS_PER_MILLISECOND;
  return Math.round((now() - clockOrigin) * TICKS_PER_MILLISECOND) / TICKS_PER_MILLISECOND;
}

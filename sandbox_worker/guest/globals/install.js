// What a plugin finds on the global object beside the language. The engine brings `atob` and `btoa`.

import { requireFunction } from "../core/errors.js";
import { addTimer, removeTimer } from "../core/timers.js";
import { guarded } from "../sdk/log.js";
import { AbortController, AbortSignal } from "./abort.js";
import { console } from "./console.js";
import { random } from "./random.js";
import { URLSearchParams } from "./search_params.js";
import { TextDecoder, TextEncoder } from "./text.js";
import { URL } from "./url.js";

const GLOBALS = {
  AbortController,
  AbortSignal,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
  console,
  setTimeout: (callback, delay) => addTimer(callback, delay, false),
  setInterval: (callback, delay) => addTimer(callback, delay, true),
  clearTimeout: removeTimer,
  clearInterval: removeTimer,
  queueMicrotask(callback) {
    requireFunction(callback, "queueMicrotask");
    queueMicrotask(() => guarded("a microtask", callback));
  },
};

for (const [name, value] of Object.entries(GLOBALS)) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}
globalThis.Math.random = random;
// Other hosts lack it, and a plugin has no need of a clock fine enough to time the processor's cache.
delete globalThis.performance;

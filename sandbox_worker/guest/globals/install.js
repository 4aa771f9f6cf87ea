// What a plugin finds on the global object beside the language. The engine brings `atob`, `btoa` and
// `DOMException`.

import { requireFunction } from "../core/errors.js";
import { defineGlobal, defineLazily } from "../core/lazy.js";
import { plugin } from "../core/plugin.js";
import { addTimer, removeTimer } from "../core/timers.js";
import { guarded } from "../sdk/log.js";
import { AbortController, AbortSignal } from "./abort.js";
import { console } from "./console.js";
import { Event, EventTarget } from "./events.js";
import { random } from "./random.js";
import { URLSearchParams } from "./search_params.js";
import { TextDecoder, TextEncoder } from "./text.js";
import { URL } from "./url.js";

function withArguments(callback, args) {
  return args.length && typeof callback === "function" ? () => callback(...args) : callback;
}

const GLOBALS = {
  AbortController,
  AbortSignal,
  Event,
  EventTarget,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
  console,
  navigator: {
    userAgent: "hookrun",
    get language() {
      return plugin.locale.language;
    },
    get languages() {
      return [plugin.locale.language];
    },
  },
  self: globalThis,
  setTimeout: (callback, delay, ...args) => addTimer(withArguments(callback, args), delay, false),
  setInterval: (callback, delay, ...args) => addTimer(withArguments(callback, args), delay, true),
  clearTimeout: removeTimer,
  clearInterval: removeTimer,
  queueMicrotask(callback) {
    requireFunction(callback, "queueMicrotask");
    queueMicrotask(() => guarded("a microtask", callback));
  },
  reportError(error) {
    guarded("reportError", () => {
      throw error ?? new Error(`${error}`);
    });
  },
};

const LAZY_GLOBALS = {
  "blob.js": ["Blob", "File"],
  "clone.js": ["structuredClone"],
  "crypto/crypto.js": ["Crypto", "crypto"],
  "crypto/keys.js": ["CryptoKey"],
  "crypto/subtle.js": ["SubtleCrypto"],
  "events.js": ["CustomEvent", "ErrorEvent", "MessageEvent"],
  "fetch/fetch.js": ["fetch"],
  "fetch/form_data.js": ["FormData"],
  "fetch/headers.js": ["Headers"],
  "fetch/request.js": ["Request"],
  "fetch/response.js": ["Response"],
  "intl/intl.js": ["Intl"],
  "messaging.js": ["MessageChannel", "MessagePort"],
  "performance.js": ["Performance", "performance"],
  "streams/codecs.js": ["CompressionStream", "DecompressionStream", "TextDecoderStream", "TextEncoderStream"],
  "streams/queuing.js": ["ByteLengthQueuingStrategy", "CountQueuingStrategy"],
  "streams/readable.js": ["ReadableStream"],
  "streams/readers.js": ["ReadableStreamBYOBReader", "ReadableStreamDefaultReader"],
  "streams/source.js": ["ReadableByteStreamController", "ReadableStreamDefaultController"],
  "streams/transform.js": ["TransformStream", "TransformStreamDefaultController"],
  "streams/writable.js": ["WritableStream", "WritableStreamDefaultController", "WritableStreamDefaultWriter"],
};

// The engine's own ignore their locale and options.
const LOCALE_METHODS = [
  [BigInt, "intl/number_methods.js", ["toLocaleString"]],
  [Number, "intl/number_methods.js", ["toLocaleString"]],
  [Date, "intl/date_methods.js", ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]],
  [String, "intl/text_methods.js", ["localeCompare", "toLocaleLowerCase", "toLocaleUpperCase"]],
  [Array, "intl/list_methods.js", ["toLocaleString"]],
  [Object.getPrototypeOf(Uint8Array), "intl/list_methods.js", ["toLocaleString"]],
];

for (const [name, value] of Object.entries(GLOBALS)) defineGlobal(name, value);
for (const [path, names] of Object.entries(LAZY_GLOBALS)) {
  for (const name of names) defineLazily(globalThis, name, path);
}
for (const [{ prototype }, path, names] of LOCALE_METHODS) {
  for (const name of names) defineLazily(prototype, name, path);
}
globalThis.Math.random = random;

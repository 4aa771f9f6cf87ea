// Errors that the SDK raises, and how it describes those that the plugin raises.

import { heapMayHaveFilled, lookUp } from "./bridge.js";
import { plugin } from "./plugin.js";

export const ABORTED = "plugin.hook.aborted";
export const BAD_ARGS = "plugin.capability.bad_args";
export const OUTPUT_INVALID = "plugin.hook.output_invalid";

// In UTF-16 units, each of which takes at most three of the bytes that the supervisor counts.
const MESSAGE_UNITS = 4096;
const CODE_UNITS = { ascii: 64, other: 42 };
const POSITION = /<input>:(\d+)(?::(\d+))?/;
const POSITIONS = /<input>:(\d+)(?::(\d+))?/g;
const IN_A_SANDBOX = /[ (](?:source|eval)\.js:\d/;
// How many the supervisor is asked to place at once, and how many of its answers are kept.
const MAPPED_FRAMES = 64;
const KNOWN_PLACES = 1024;

const originalPlaces = new Map();

/** What `reject` throws. */
export class Rejection extends Error {
  name = "Rejection";
}

/** Pass `error` to reuse a stack trace taken earlier. */
export function coded(code, message, error = new Error()) {
  Object.defineProperty(error, "message", { value: message, writable: true, configurable: true });
  error.code = code;
  return error;
}

// `heapMayHaveFilled` learns of a full heap when the engine tries to make the error's object. This
// keeps that object's shape allocated, so that the engine cannot fail a step earlier.
export const ERROR_SHAPE = Object.create(InternalError.prototype);

/** The engine throws null when it has no room even for an error, but so may any code. */
export function isOutOfMemory(thrown) {
  if (thrown === null) return heapMayHaveFilled();
  return thrown instanceof InternalError && thrown.message === "out of memory";
}

/** A stack trace without the SDK's frames, and with the plugin's own files named in the rest. */
export function pluginStack(stack) {
  const isOwn = (frame) => Number(POSITION.exec(frame)?.[1]) <= plugin.lastLine || IN_A_SANDBOX.test(frame);
  return withPlaces(stack.split("\n").filter(isOwn).join("\n"));
}

/** Any text, with each stack frame in it as `pluginStack` would give it. */
export function withPluginFrames(text) {
  if (!text.includes("<input>:")) return text;
  const lines = text.split("\n").filter((line) => !(Number(POSITION.exec(line)?.[1]) > plugin.lastLine));
  return withPlaces(lines.join("\n"));
}

function withPlaces(text) {
  if (plugin.hasSourceMap) findOriginalPlaces(text);
  return text.replace(POSITIONS, (at) => originalPlaces.get(at) ?? plugin.filename + at.slice("<input>".length));
}

function findOriginalPlaces(text) {
  if (originalPlaces.size > KNOWN_PLACES) originalPlaces.clear();
  const unknown = [...text.matchAll(POSITIONS)].filter(([at]) => !originalPlaces.has(at)).slice(0, MAPPED_FRAMES);
  if (unknown.length === 0) return;
  const places = lookUp("places", unknown.map(([, line, column = 1]) => `${line}:${column}`).join());
  unknown.forEach(([at], index) => originalPlaces.set(at, places?.[index] ?? null));
}

/** The failure of an entry whose handler threw this, which may be any value at all. */
export function describeThrown(thrown) {
  try {
    if (thrown instanceof Rejection) return { ...describeFailure(thrown.message, ""), cause: "rejected" };
    const { name, message, code, stack, cause, retryAfterMs } = Object(thrown);
    const kind = typeof name === "string" && name !== "Error" ? `${name}: ` : "";
    // Libraries know a failed `fetch` by its exact words, so the reason is in its cause.
    const reason = message === "fetch failed" && typeof cause?.message === "string" ? `: ${cause.message}` : "";
    const text = typeof message === "string" ? kind + message + reason : showValue(thrown);
    const failure = describeFailure(text, typeof stack === "string" ? stack : "", code);
    if (typeof retryAfterMs === "number" && retryAfterMs > 0) {
      failure.retryAfterMs = Math.min(Math.ceil(retryAfterMs), Number.MAX_SAFE_INTEGER);
    }
    return failure;
  } catch {
    return describeFailure(`the ${plugin.isSandbox ? "code" : "plugin"} threw a value that cannot be shown`, "");
  }
}

export function describeFailure(message, engineStack, code) {
  const stack = pluginStack(engineStack).slice(0, MESSAGE_UNITS);
  return {
    cause: "threw",
    message: message.slice(0, MESSAGE_UNITS),
    code: typeof code === "string" ? clipCode(code) : undefined,
    stack: stack || undefined,
  };
}

function clipCode(code) {
  return code.slice(0, /[^ -~]/.test(code) ? CODE_UNITS.other : CODE_UNITS.ascii);
}

function showValue(value) {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export function requireFunction(value, name) {
  if (typeof value !== "function") throw new TypeError(`${name} needs a function`);
  return value;
}

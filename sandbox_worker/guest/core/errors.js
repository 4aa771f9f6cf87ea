// Errors that the SDK raises, and how it describes those that the plugin raises.

import { SETTINGS } from "./bridge.js";
import { plugin } from "./plugin.js";

export const ABORTED = "plugin.hook.aborted";
export const BAD_ARGS = "plugin.capability.bad_args";
export const OUTPUT_INVALID = "plugin.hook.output_invalid";

// In UTF-16 units, each of which takes at most three of the bytes that the supervisor counts.
const MESSAGE_UNITS = 4096;
const CODE_UNITS = { ascii: 64, other: 42 };
const POSITION = /<input>:(\d+)(:\d+)?/;

/** Pass `error` to reuse a stack trace taken earlier. */
export function coded(code, message, error = new Error()) {
  Object.defineProperty(error, "message", { value: message, writable: true, configurable: true });
  error.code = code;
  return error;
}

/** The engine throws null when it has no room even for an error. */
export function isOutOfMemory(thrown) {
  return thrown === null || (thrown instanceof InternalError && thrown.message === "out of memory");
}

/** A stack trace without the SDK's frames, and with the bundle's name in the rest. */
export function pluginStack(stack) {
  return stack
    .split("\n")
    .filter((frame) => Number(POSITION.exec(frame)?.[1]) <= SETTINGS.sdkFirstLine)
    .map((frame) => frame.replace("<input>", () => plugin.filename))
    .join("\n");
}

/** The failure of an entry whose handler threw this, which may be any value at all. */
export function describeThrown(thrown) {
  try {
    const { name, message, code, stack, retryAfterMs } = Object(thrown);
    const kind = typeof name === "string" && name !== "Error" ? `${name}: ` : "";
    const text = typeof message === "string" ? kind + message : showValue(thrown);
    const failure = describeFailure(text, typeof stack === "string" ? stack : "", code);
    if (typeof retryAfterMs === "number" && retryAfterMs > 0) {
      failure.retryAfterMs = Math.min(Math.ceil(retryAfterMs), Number.MAX_SAFE_INTEGER);
    }
    return failure;
  } catch {
    return describeFailure("the plugin threw a value that cannot be shown", "");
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

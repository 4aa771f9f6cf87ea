// Logging accepts anything: what is too large is cut, and what is not JSON is described.

import { send, toJson } from "../core/bridge.js";
import { openEntry } from "../core/entry.js";
import { describeThrown, isOutOfMemory, pluginStack, withPluginFrames } from "../core/errors.js";
import { plugin } from "../core/plugin.js";
import { valueJson } from "../core/values.js";
import { URL } from "../globals/url.js";

// More than the supervisor keeps, so that it masks before it cuts, and marks the cut.
const LOG_STRING = 2 * 16_384 + 1;
const LOG_MEMBERS = 256 + 1;
const LOG_DEPTH = 8;
// Characters in one record's fields. Even escaped to six bytes each, they fit in a frame.
const LOG_BUDGET = 192 * 1024;
// What any value is charged, so that the budget also bounds a huge structure of tiny values.
const LOG_VALUE_COST = 8;
const CUT = "[truncated]";

function shortened(text) {
  return withPluginFrames(text.slice(0, LOG_STRING)).slice(0, LOG_STRING);
}

/** Copies one record's values into bounded JSON. */
class LogCopier {
  #budget = LOG_BUDGET;
  #parents = [];

  copy(value) {
    this.#budget -= LOG_VALUE_COST;
    if (typeof value === "string") return this.#text(value);
    if (typeof value === "bigint" || typeof value === "symbol") return this.#text(String(value));
    if (typeof value !== "object" || value === null) return value;
    if (this.#parents.includes(value)) return "[circular]";
    if (this.#parents.length >= LOG_DEPTH) return CUT;
    this.#parents.push(value);
    const copy = this.#container(value);
    this.#parents.pop();
    return copy;
  }

  #container(value) {
    if (Array.isArray(value)) return this.#items(value);
    if (value instanceof Error) {
      const { name, message, cause, stack } = value;
      return this.#members({ name, message, ...value, cause, stack: pluginStack(String(stack)) });
    }
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return `[${value.byteLength} bytes]`;
    if (value instanceof Map || value instanceof Set) return this.#items(value);
    // By its tag, since to name the class would compile it.
    if (value[Symbol.toStringTag] === "Headers") return this.#members(Object.fromEntries(value));
    if (typeof value.toJSON === "function") return this.copy(value.toJSON());
    return this.#members(value);
  }

  #items(items) {
    const copy = [];
    for (const item of items) {
      if (copy.length >= LOG_MEMBERS || this.#budget <= 0) break;
      copy.push(this.copy(item));
    }
    return copy;
  }

  #members(object) {
    const copy = Object.create(null);
    for (const key of Object.keys(object).slice(0, LOG_MEMBERS)) {
      if (this.#budget <= 0) break;
      copy[this.#text(key)] = this.copy(object[key]);
    }
    return copy;
  }

  #text(text) {
    this.#budget -= Math.min(text.length, LOG_STRING);
    return shortened(text);
  }
}

function logJson(value) {
  try {
    return toJson(new LogCopier().copy(value));
  } catch (thrown) {
    if (isOutOfMemory(thrown)) throw thrown;
    return toJson({ unreadable: describeThrown(thrown).message });
  }
}

function logText(value) {
  if (value instanceof Error) return describeThrown(value).message;
  return String(value instanceof Date ? value.toJSON() : value);
}

function isStructure(value) {
  return typeof value === "object" && value !== null && ![Error, Date, URL].some((kind) => value instanceof kind);
}

/** A sandbox's output is read as text, and nothing in it is masked. */
function consoleText(value) {
  if (!isStructure(value)) return logText(value);
  try {
    return valueJson(value, "");
  } catch {
    return logJson(value);
  }
}

/** Any values as a message and fields. Structures go in the fields, where names can be masked. */
export function messageAndFields(values) {
  if (plugin.isSandbox) return [values.map(consoleText).join(" ")];
  const structures = values.filter(isStructure);
  const words = values.filter((value) => !isStructure(value)).map(logText);
  return [words.join(" "), structures.length > 1 ? structures : structures[0]];
}

function logger(level) {
  return (message, fields) => {
    if (isStructure(message)) [message, fields] = messageAndFields(fields ? [message, fields] : [message]);
    let members = `,"level":"${level}","message":${toJson(shortened(logText(message)))}`;
    const json = fields === undefined || fields === null ? undefined : logJson(fields);
    if (json !== undefined) members += `,"fields":${json[0] === "{" ? json : `{"value":${json}}`}`;
    send("Log", openEntry, members);
  };
}

export const log = Object.freeze({
  trace: logger("trace"),
  debug: logger("debug"),
  info: logger("info"),
  warn: logger("warn"),
  error: logger("error"),
  fatal: logger("fatal"),
});

/** Call a callback whose failure has nobody to go to, and log that failure. */
export async function guarded(name, callback, ...args) {
  try {
    await callback(...args);
  } catch (thrown) {
    if (isOutOfMemory(thrown)) {
      openEntry.exhausted = true;
    } else {
      const { message, code, stack } = describeThrown(thrown);
      log.error(`uncaught in ${name}: ${message}`, { code, stack });
    }
  }
}

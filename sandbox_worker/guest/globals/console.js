// `console`, which writes to the plugin's log.

import { elapsed } from "../core/clock.js";
import { log, messageAndFields } from "../sdk/log.js";

const SUBSTITUTIONS = {
  s: String,
  d: (value) => (typeof value === "symbol" ? NaN : parseInt(value, 10)),
  i: (value) => (typeof value === "symbol" ? NaN : parseInt(value, 10)),
  f: (value) => (typeof value === "symbol" ? NaN : parseFloat(value)),
  c: () => "",
};

const consoleCounts = new Map();
const consoleTimers = new Map();

/** Fill in `%s` and its kin. An object still goes in the fields, where names can be masked. */
function substituted([format, ...values]) {
  const objects = [];
  const text = format.replace(/%([sdifcoO%])/g, (found, letter) => {
    if (letter === "%") return "%";
    if (values.length === 0) return found;
    const value = values.shift();
    if (letter === "c" || typeof value !== "object" || value === null) return (SUBSTITUTIONS[letter] ?? String)(value);
    const [words, fields] = messageAndFields([value]);
    if (fields !== undefined) objects.push(fields);
    return words;
  });
  return [text, ...objects, ...values];
}

function consoleMethod(write) {
  return (...values) => {
    const isFormat = values.length > 1 && typeof values[0] === "string" && values[0].includes("%");
    write(...messageAndFields(isFormat ? substituted(values) : values));
  };
}

function logGroup(...label) {
  if (label.length) consoleMethod(log.info)(...label);
}

function logTime(label = "default", ...values) {
  const began = consoleTimers.get((label = `${label}`));
  if (began === undefined) log.warn(`console.time was never called with ${label}`);
  else log.info(...messageAndFields([`${label}: ${(elapsed() - began).toFixed(1)} ms`, ...values]));
}

export const console = {
  log: consoleMethod(log.info),
  info: consoleMethod(log.info),
  warn: consoleMethod(log.warn),
  error: consoleMethod(log.error),
  debug: consoleMethod(log.debug),
  trace: consoleMethod(log.trace),
  dir: consoleMethod(log.info),
  dirxml: consoleMethod(log.info),
  table: consoleMethod(log.info),
  group: logGroup,
  groupCollapsed: logGroup,
  // A log has no indentation to end, and cannot be cleared.
  groupEnd() {},
  clear() {},
  assert(condition, ...values) {
    if (!condition) consoleMethod(log.error)("Assertion failed:", ...values);
  },
  count(label = "default") {
    const name = `${label}`;
    consoleCounts.set(name, (consoleCounts.get(name) ?? 0) + 1);
    log.info(`${name}: ${consoleCounts.get(name)}`);
  },
  countReset: (label = "default") => void consoleCounts.delete(`${label}`),
  time: (label = "default") => void consoleTimers.set(`${label}`, elapsed()),
  timeLog: logTime,
  timeEnd(label = "default") {
    const name = `${label}`;
    logTime(name);
    consoleTimers.delete(name);
  },
};

Object.defineProperty(console, Symbol.toStringTag, { value: "console", configurable: true });

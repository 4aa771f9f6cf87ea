// `console`, which writes to the plugin's log.

import { log, messageAndFields } from "../sdk/log.js";

function consoleMethod(write) {
  return (...values) => write(...messageAndFields(values));
}

export const console = {
  log: consoleMethod(log.info),
  info: consoleMethod(log.info),
  warn: consoleMethod(log.warn),
  error: consoleMethod(log.error),
  debug: consoleMethod(log.debug),
  trace: consoleMethod(log.trace),
  dir: consoleMethod(log.info),
  table: consoleMethod(log.info),
  assert(condition, ...values) {
    if (!condition) consoleMethod(log.error)("Assertion failed:", ...values);
  },
};

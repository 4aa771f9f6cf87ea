// Rejected promises that nothing has handled. They are logged only when their entry ends, since a
// plugin may well start two calls and await the one that fails first last.

import { describeThrown } from "./errors.js";
import { log } from "../sdk/log.js";

const REPORTED_REJECTIONS = 16;

const unhandled = new Set();

// The engine calls these while it settles a promise, when no code of the plugin's may run.
export const noteRejected = unhandled.add.bind(unhandled);
export const noteHandled = unhandled.delete.bind(unhandled);

export function hasRejections() {
  return unhandled.size > 0;
}

/** Says whether there were any, in which case promise jobs will write the lines. */
export function reportRejections() {
  if (unhandled.size === 0) return false;
  const promises = [...unhandled];
  unhandled.clear();
  promises.slice(0, REPORTED_REJECTIONS).forEach(reportRejection);
  const others = promises.length - REPORTED_REJECTIONS;
  if (others > 0) log.warn(`${others} unhandled rejections are not shown`);
  return true;
}

async function reportRejection(promise) {
  try {
    await promise;
  } catch (thrown) {
    const { message, code, stack } = describeThrown(thrown);
    log.warn(`unhandled rejection: ${message}`, { code, stack });
  }
}

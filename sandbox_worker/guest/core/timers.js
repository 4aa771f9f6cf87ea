// A timer belongs to the entry that made it, and fires inside that entry while it is open. After
// that it fires only inside a `RunTimers`, so it never runs with another task's authority.

import { openEntry } from "./entry.js";
import { coded, requireFunction } from "./errors.js";
import { now } from "./intrinsics.js";
import { guarded } from "../sdk/log.js";

const LIVE_TIMERS = 100;
const LONGEST_DELAY = 30_000;

const timers = new Map();
let lastTimerId = 0;

export function addTimer(callback, delay, repeats) {
  requireFunction(callback, repeats ? "setInterval" : "setTimeout");
  if (timers.size >= LIVE_TIMERS) {
    const message = `timer_quota_exceeded: clear some of the ${LIVE_TIMERS} live timers first`;
    throw coded("timer_quota_exceeded", message);
  }
  const wait = Math.min(Math.max(Number(delay) || 0, repeats ? 1 : 0), LONGEST_DELAY);
  const id = ++lastTimerId;
  timers.set(id, {
    id,
    callback,
    due: now() + wait,
    interval: repeats ? wait : null,
    entryId: openEntry.id,
    background: openEntry.background,
  });
  return id;
}

/** A timer that goes with its hook or command, so that a burst of them cannot use up the quota. */
export function addDeadline(callback, delay) {
  const id = addTimer(callback, delay, false);
  timers.get(id).isDeadline = true;
  if (!openEntry.background) (openEntry.deadlines ??= []).push(id);
}

export function removeTimer(id) {
  timers.delete(Number(id));
}

export function removeBackgroundTimers() {
  for (const timer of timers.values()) if (timer.background) timers.delete(timer.id);
}

function earliestTimer(wanted) {
  let earliest = null;
  for (const timer of timers.values()) {
    if ((earliest === null || timer.due < earliest.due) && wanted(timer)) earliest = timer;
  }
  return earliest;
}

/** Milliseconds until any timer is due, or null. */
export function nextTimerDelay() {
  if (timers.size === 0) return null;
  return Math.min(Math.ceil(delayOf(earliestTimer(() => true))), LONGEST_DELAY);
}

/** Milliseconds until a timer is due inside this entry, or null. */
export function ownTimerDelay(entry) {
  if (entry.dueTimers?.length) return 0;
  const timer = timers.size === 0 ? null : earliestOwnTimer(entry);
  return timer && delayOf(timer);
}

export function hasOverdueTimer() {
  return nextTimerDelay() === 0;
}

/**
 * The timers for one `RunTimers`, in order. Background timers may call capabilities and the rest may
 * not, and a promise job does not say which it came from, so one entry serves only one kind.
 */
export function dueTimersOfOneKind() {
  const time = now();
  const due = [...timers.values()].filter((timer) => timer.due <= time);
  due.sort((first, second) => first.due - second.due);
  return due.filter((timer) => timer.background === due[0].background);
}

export function fireTimer() {
  const timer = openEntry.dueTimers?.shift() ?? earliestOwnTimer(openEntry);
  if (timer === null || !timers.has(timer.id) || delayOf(timer) > 0) return;
  if (timer.interval === null) timers.delete(timer.id);
  else timer.due = now() + timer.interval;
  const [callsBefore, lastBefore] = [openEntry.sent.size, lastTimerId];
  guarded("a timer", timer.callback);
  const isLingering = openEntry.lingers && openEntry.outcome !== null;
  if (isLingering && timer.entryId === openEntry.id && openEntry.sent.size > callsBefore) {
    // It repeats with overlapping calls, and would keep this entry open until its deadline.
    for (const each of timers.values()) {
      if (each === timer || (each.id > lastBefore && !each.isDeadline)) each.entryId = null;
    }
  }
}

function earliestOwnTimer(entry) {
  return earliestTimer((timer) => timer.entryId === entry.id);
}

function delayOf(timer) {
  return Math.max(timer.due - now(), 0);
}

// `AbortController` and `AbortSignal`. A hook's `ctx.signal` is one of these.

import { defineInterface, INTERNAL, toInteger, toSequence } from "../core/idl.js";
import { addDeadline } from "../core/timers.js";
import { sharingTimers } from "./agenda.js";
import { Event, EventTarget, fireEvent, ON_LISTENERS } from "./events.js";

const addTimeout = sharingTimers(addDeadline, Infinity);

// Counts the signals that are made and the aborts, to put each in order.
let signalClock = 0;

/** Abort once: `onabort` first, then the listeners in order. */
export let abortSignal;

export function createSignal() {
  return new AbortSignal(INTERNAL);
}

export function requireSignal(signal) {
  if (!(signal instanceof AbortSignal)) throw new TypeError("`signal` must be an AbortSignal");
  return signal;
}

export class AbortSignal extends EventTarget {
  #madeAt = ++signalClock;
  // `{reason, at}`, once it is aborted.
  #cause = null;
  // The signals that `any` made it of. They hold it, as a dependent, only while something listens to it:
  // otherwise a lasting one would keep every signal that was ever made of it.
  #sources = null;
  #dependents = null;
  #hasListeners = false;
  onabort = null;

  constructor(key) {
    if (key !== INTERNAL) throw new TypeError("make an AbortSignal with an AbortController");
    super();
  }

  static {
    abortSignal = (signal, reason) => signal.#abort(reason);
  }

  static abort(reason = undefined) {
    const signal = createSignal();
    signal.#abort(reason);
    return signal;
  }

  static timeout(milliseconds) {
    const signal = createSignal();
    const expire = () => signal.#abort(new DOMException("the operation timed out", "TimeoutError"));
    if (milliseconds !== Infinity) addTimeout(expire, toInteger(milliseconds, "the timeout"));
    return signal;
  }

  static any(signals) {
    const given = toSequence(signals, "the signals", requireSignal);
    const aborted = given.find((signal) => signal.#findCause());
    if (aborted) return AbortSignal.abort(aborted.#cause.reason);
    const combined = createSignal();
    combined.#sources = [...new Set(given.flatMap((signal) => signal.#sources ?? [signal]))];
    let onabort = null;
    return Object.defineProperty(combined, "onabort", {
      get: () => onabort,
      set(handler) {
        onabort = handler;
        combined.#follow();
      },
    });
  }

  get aborted() {
    return this.#findCause() !== null;
  }

  get reason() {
    return this.#findCause()?.reason;
  }

  throwIfAborted() {
    if (this.#findCause()) throw this.#cause.reason;
  }

  [ON_LISTENERS](hasListeners) {
    this.#hasListeners = hasListeners;
    this.#follow();
  }

  /** Its own, or else that of the first of its sources to be aborted. */
  #findCause() {
    if (this.#cause || !this.#sources) return this.#cause;
    for (const source of this.#sources) {
      if (source.#cause && (this.#cause === null || source.#cause.at < this.#cause.at)) this.#cause = source.#cause;
    }
    return this.#cause;
  }

  #follow() {
    if (!this.#sources) return;
    const waits = !this.#findCause() && (this.#hasListeners || this.onabort);
    for (const source of this.#sources) {
      if (waits) (source.#dependents ??= new Set()).add(this);
      else source.#dependents?.delete(this);
    }
  }

  #abort(reason = new DOMException("This operation was aborted", "AbortError")) {
    if (this.#cause) return;
    this.#cause = { reason, at: ++signalClock };
    const signals = [this, ...(this.#dependents ?? [])].sort((first, second) => first.#madeAt - second.#madeAt);
    for (const signal of signals) signal.#follow();
    for (const signal of signals) {
      // On Motrix the event is a plain `{type}`, which a plugin may copy or log.
      const event = Object.defineProperty(new Event("abort"), "type", { value: "abort", enumerable: true });
      fireEvent(signal, event, signal.onabort);
    }
  }
}

export class AbortController {
  #signal = createSignal();

  get signal() {
    return this.#signal;
  }

  abort(reason = undefined) {
    abortSignal(this.#signal, reason);
  }
}

defineInterface(AbortSignal);
defineInterface(AbortController);

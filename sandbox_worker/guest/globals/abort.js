// `AbortController` and `AbortSignal`. A hook's `ctx.signal` is one of these.

import { defineInterface, INTERNAL, toInteger, toSequence } from "../core/idl.js";
import { addDeadline } from "../core/timers.js";
import { Event, EventTarget, fireEvent } from "./events.js";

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
  #aborted = false;
  #reason;
  // The signals that `any` made of this one, or if it is such a signal, those it was made of.
  #dependents = null;
  #sources = null;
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
    addDeadline(expire, milliseconds === Infinity ? milliseconds : toInteger(milliseconds, "the timeout"));
    return signal;
  }

  static any(signals) {
    const given = toSequence(signals, "the signals", requireSignal);
    const aborted = given.find((signal) => signal.#aborted);
    if (aborted) return AbortSignal.abort(aborted.#reason);
    const combined = createSignal();
    combined.#sources = given.flatMap((signal) => signal.#sources ?? [signal]);
    for (const source of combined.#sources) (source.#dependents ??= new Set()).add(combined);
    return combined;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }

  #abort(reason = new DOMException("This operation was aborted", "AbortError")) {
    if (this.#aborted) return;
    const signals = [this, ...(this.#dependents ?? [])];
    for (const signal of signals) {
      signal.#aborted = true;
      signal.#reason = reason;
      for (const source of signal.#sources ?? []) source.#dependents.delete(signal);
    }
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

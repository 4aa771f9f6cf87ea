// `AbortController` and `AbortSignal`. A hook's `ctx.signal` is one of these.

import { addDeadline } from "../core/timers.js";
import { guarded } from "../sdk/log.js";

const { DOMException } = globalThis;
const INTERNAL = Symbol("internal");

/** Abort once: `onabort` first, then the listeners in order. */
export let abortSignal;

export function createSignal() {
  return new AbortSignal(INTERNAL);
}

export class AbortSignal {
  #aborted = false;
  #reason;
  #listeners = null;
  onabort = null;

  constructor(key) {
    if (key !== INTERNAL) throw new TypeError("make an AbortSignal with an AbortController");
  }

  static {
    abortSignal = (signal, reason) => signal.#abort(reason);
  }

  static abort(reason) {
    const signal = createSignal();
    signal.#abort(reason);
    return signal;
  }

  static timeout(milliseconds) {
    const signal = createSignal();
    const expire = () => signal.#abort(new DOMException("the operation timed out", "TimeoutError"));
    addDeadline(expire, milliseconds);
    return signal;
  }

  static any(signals) {
    const combined = createSignal();
    for (const signal of signals) {
      if (signal.aborted) combined.#abort(signal.reason);
      else signal.addEventListener("abort", () => combined.#abort(signal.reason));
    }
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

  addEventListener(type, listener) {
    if (type === "abort" && listener && !this.#aborted) (this.#listeners ??= new Set()).add(listener);
  }

  removeEventListener(type, listener) {
    if (type === "abort") this.#listeners?.delete(listener);
  }

  #abort(reason = new DOMException("the operation was aborted", "AbortError")) {
    if (this.#aborted) return;
    this.#aborted = true;
    this.#reason = reason;
    const event = Object.defineProperty({ type: "abort" }, "target", { value: this });
    const notifyListener = (listener) =>
      guarded("an abort listener", () =>
        typeof listener === "function" ? listener.call(this, event) : listener.handleEvent(event),
      );
    if (typeof this.onabort === "function") notifyListener(this.onabort);
    for (const listener of this.#listeners ?? []) notifyListener(listener);
    this.#listeners = null;
  }
}

export class AbortController {
  #signal = createSignal();

  get signal() {
    return this.#signal;
  }

  abort(reason) {
    abortSignal(this.#signal, reason);
  }
}

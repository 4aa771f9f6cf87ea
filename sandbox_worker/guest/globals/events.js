// `Event` and `EventTarget`. Targets form no tree here, so an event has only its target to visit.

import { elapsed } from "../core/clock.js";
import { defineConstants, defineInterface, isObject, requireArguments, toDictionary } from "../core/idl.js";
import { guarded } from "../sdk/log.js";

const PHASES = { NONE: 0, CAPTURING_PHASE: 1, AT_TARGET: 2, BUBBLING_PHASE: 3 };

let stateOfEvent;

/** Dispatch an event of the SDK's own. `handler` is the target's `on…` property, which goes first. */
export let fireEvent;

export class Event {
  #state;

  constructor(type, init = undefined) {
    requireArguments(arguments.length, 1);
    const name = `${type}`;
    const { bubbles, cancelable, composed } = toDictionary(init);
    this.#state = {
      type: name,
      bubbles: !!bubbles,
      cancelable: !!cancelable,
      composed: !!composed,
      timeStamp: elapsed(),
      target: null,
      dispatching: false,
      trusted: false,
      canceled: false,
      passive: false,
      stopped: false,
      stoppedAtOnce: false,
    };
  }

  static {
    stateOfEvent = (event) => event.#state;
    const readers = {
      type: (state) => state.type,
      bubbles: (state) => state.bubbles,
      cancelable: (state) => state.cancelable,
      composed: (state) => state.composed,
      timeStamp: (state) => state.timeStamp,
      target: (state) => state.target,
      srcElement: (state) => state.target,
      currentTarget: (state) => (state.dispatching ? state.target : null),
      eventPhase: (state) => (state.dispatching ? PHASES.AT_TARGET : PHASES.NONE),
      defaultPrevented: (state) => state.canceled,
      isTrusted: (state) => state.trusted,
    };
    for (const [name, read] of Object.entries(readers)) {
      Object.defineProperty(Event.prototype, name, {
        get() {
          return read(this.#state);
        },
        configurable: true,
      });
    }
  }

  get returnValue() {
    return !this.#state.canceled;
  }

  set returnValue(value) {
    if (!value) this.preventDefault();
  }

  get cancelBubble() {
    return this.#state.stopped;
  }

  set cancelBubble(value) {
    if (value) this.#state.stopped = true;
  }

  composedPath() {
    return this.#state.dispatching ? [this.#state.target] : [];
  }

  preventDefault() {
    if (this.#state.cancelable && !this.#state.passive) this.#state.canceled = true;
  }

  stopPropagation() {
    this.#state.stopped = true;
  }

  stopImmediatePropagation() {
    this.#state.stopped = this.#state.stoppedAtOnce = true;
  }
}

export class EventTarget {
  // Replaced on each change, so that a dispatch does not see listeners added during it.
  #listeners = null;

  static {
    fireEvent = (target, event, handler) => target.#dispatch(event, true, handler);
  }

  addEventListener(type, callback, options = undefined) {
    requireArguments(arguments.length, 2);
    const wanted = toListener(type, callback, options);
    const { once, passive, signal } = isObject(options) ? options : {};
    if (signal !== undefined && !(signal instanceof EventTarget && "aborted" in signal)) {
      throw new TypeError("`signal` must be an AbortSignal");
    }
    if (wanted.callback === null || signal?.aborted || this.#find(wanted)) return;
    const listener = { ...wanted, once: !!once, passive: !!passive, removed: false };
    this.#listeners = [...(this.#listeners ?? []), listener];
    signal?.addEventListener("abort", () => this.#remove(listener));
  }

  removeEventListener(type, callback, options = undefined) {
    requireArguments(arguments.length, 2);
    const listener = this.#find(toListener(type, callback, options));
    if (listener) this.#remove(listener);
  }

  dispatchEvent(event) {
    if (!(event instanceof Event)) throw new TypeError("dispatchEvent needs an Event");
    return this.#dispatch(event, false, null);
  }

  #find({ type, callback, capture }) {
    return this.#listeners?.find((it) => it.callback === callback && it.type === type && it.capture === capture);
  }

  #remove(listener) {
    listener.removed = true;
    this.#listeners = this.#listeners.filter((each) => each !== listener);
  }

  #dispatch(event, trusted, handler) {
    const state = stateOfEvent(event);
    if (state.dispatching) throw new DOMException("the event is being dispatched", "InvalidStateError");
    Object.assign(state, { target: this, dispatching: true, trusted });
    const notify = (callback) =>
      guarded(state.type === "abort" ? "an abort listener" : `a listener for ${state.type}`, () =>
        typeof callback === "function" ? callback.call(this, event) : callback.handleEvent(event),
      );
    if (typeof handler === "function") notify(handler);
    for (const capture of [true, false]) {
      for (const listener of (!state.stopped && this.#listeners) || []) {
        if (state.stoppedAtOnce) break;
        if (listener.removed || listener.type !== state.type || listener.capture !== capture) continue;
        if (listener.once) this.#remove(listener);
        state.passive = listener.passive;
        notify(listener.callback);
      }
    }
    Object.assign(state, { dispatching: false, passive: false, stopped: false, stoppedAtOnce: false });
    return !state.canceled;
  }
}

function toListener(type, callback = null, options) {
  if (callback !== null && !isObject(callback)) throw new TypeError("a listener must be a function or an object");
  return { type: `${type}`, callback, capture: !!(isObject(options) ? options.capture : options) };
}

defineInterface(Event);
defineConstants(Event, PHASES);
defineInterface(EventTarget);

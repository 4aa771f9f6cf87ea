// `Event` and `EventTarget`. Targets form no tree here, so an event has only its target to visit.

import { elapsed } from "../core/clock.js";
import { defineConstants, defineInterface, isObject, requireArguments, toDictionary } from "../core/idl.js";
import { guarded } from "../sdk/log.js";

const PHASES = { NONE: 0, CAPTURING_PHASE: 1, AT_TARGET: 2, BUBBLING_PHASE: 3 };

/** The method by which a target hears whether anything still listens to it. */
export const ON_LISTENERS = Symbol("listeners");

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
  // By phase and type, and then by callback.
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
    const listener = { ...wanted, once: !!once, passive: !!passive, signal, remove: () => this.#remove(listener) };
    const groups = (this.#listeners ??= new Map());
    if (!groups.has(listener.group)) groups.set(listener.group, new Map());
    groups.get(listener.group).set(listener.callback, listener);
    signal?.addEventListener("abort", listener.remove);
    this[ON_LISTENERS]?.(true);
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

  #find({ group, callback }) {
    const listener = this.#listeners?.get(group)?.get(callback);
    // The signal's event may have yet to reach it, or have been stopped.
    return listener?.signal?.aborted ? void this.#remove(listener) : listener;
  }

  #remove({ group, callback, signal, remove }) {
    const listeners = this.#listeners.get(group);
    listeners.delete(callback);
    if (listeners.size === 0) this.#listeners.delete(group);
    signal?.removeEventListener("abort", remove);
    this[ON_LISTENERS]?.(this.#listeners.size > 0);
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
      const listeners = !state.stopped && this.#listeners?.get(groupOf(state.type, capture));
      // A copy, so that those added meanwhile are left out.
      for (const listener of listeners ? [...listeners.values()] : []) {
        if (state.stoppedAtOnce) break;
        if (this.#find(listener) !== listener) continue;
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
  return { group: groupOf(`${type}`, isObject(options) ? options.capture : options), callback };
}

function groupOf(type, capture) {
  return `${capture ? "capture" : "bubble"} ${type}`;
}

defineInterface(Event);
defineConstants(Event, PHASES);
defineInterface(EventTarget);

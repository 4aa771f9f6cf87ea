// `MessageChannel`, within one plugin. Schedulers use it to yield to the event loop.

import { defineInterface, INTERNAL, requireArguments, requireInternal } from "../core/idl.js";
import { addTimer } from "../core/timers.js";
import { EventTarget, fireEvent } from "../globals/events.js";
import { structuredClone } from "./clone.js";
import { MessageEvent } from "./events.js";

let entangle;

export class MessagePort extends EventTarget {
  #other = null;
  #inbox = [];
  #started = false;
  #scheduled = false;
  #onmessage = null;

  constructor(key) {
    requireInternal(key);
    super();
  }

  static {
    entangle = (first, second) => {
      first.#other = second;
      second.#other = first;
    };
  }

  get onmessage() {
    return this.#onmessage;
  }

  set onmessage(handler) {
    this.#onmessage = typeof handler === "function" ? handler : null;
    this.start();
  }

  postMessage(message, transfer = undefined) {
    requireArguments(arguments.length, 1);
    const copy = structuredClone(message, transfer?.[Symbol.iterator] ? { transfer } : transfer);
    this.#other?.#inbox.push(copy);
    this.#other?.#schedule();
  }

  start() {
    this.#started = true;
    this.#schedule();
  }

  close() {
    if (this.#other) this.#other.#other = null;
    this.#other = null;
    this.#inbox = [];
  }

  // One timer at a time, so that a burst of messages cannot use up the quota.
  #schedule() {
    if (this.#scheduled || !this.#started || this.#inbox.length === 0) return;
    addTimer(() => this.#deliver(), 0, false);
    this.#scheduled = true;
  }

  #deliver() {
    this.#scheduled = false;
    if (this.#inbox.length === 0) return;
    const event = new MessageEvent("message", { data: this.#inbox.shift() });
    this.#schedule();
    fireEvent(this, event, this.#onmessage);
  }
}

export class MessageChannel {
  #port1 = new MessagePort(INTERNAL);
  #port2 = new MessagePort(INTERNAL);

  constructor() {
    entangle(this.#port1, this.#port2);
  }

  get port1() {
    return this.#port1;
  }

  get port2() {
    return this.#port2;
  }
}

defineInterface(MessagePort);
defineInterface(MessageChannel);

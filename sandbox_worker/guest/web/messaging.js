// `MessageChannel`, within one plugin. Schedulers use it to yield to the event loop.

import { defineInterface, INTERNAL, requireArguments, requireInternal } from "../core/idl.js";
import { addTimer } from "../core/timers.js";
import { sharingTimers } from "../globals/agenda.js";
import { EventTarget, fireEvent } from "../globals/events.js";
import { structuredClone } from "./clone.js";
import { MessageEvent } from "./events.js";

const putOff = sharingTimers(addTimer, 1);

let entangle;

export class MessagePort extends EventTarget {
  #other = null;
  // What arrives before it is started, or null once it is.
  #held = [];
  #closed = false;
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
    this.#other?.#receive(copy);
  }

  start() {
    for (const data of this.#held ?? []) this.#deliverLater(data);
    this.#held = null;
  }

  close() {
    if (this.#other) this.#other.#other = null;
    this.#other = this.#held = null;
    this.#closed = true;
  }

  #receive(data) {
    if (this.#held) this.#held.push(data);
    else this.#deliverLater(data);
  }

  #deliverLater(data) {
    putOff(() => this.#closed || fireEvent(this, new MessageEvent("message", { data }), this.#onmessage), 0);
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

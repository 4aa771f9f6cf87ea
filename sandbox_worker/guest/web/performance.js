import { elapsed } from "../core/clock.js";
import { defineInterface, INTERNAL, requireInternal } from "../core/idl.js";
import { EventTarget } from "../globals/events.js";

export class Performance extends EventTarget {
  #timeOrigin = Date.now() - elapsed();

  constructor(key) {
    requireInternal(key);
    super();
  }

  get timeOrigin() {
    return this.#timeOrigin;
  }

  now() {
    return elapsed();
  }

  toJSON() {
    return { timeOrigin: this.#timeOrigin };
  }
}

defineInterface(Performance);

export const performance = new Performance(INTERNAL);

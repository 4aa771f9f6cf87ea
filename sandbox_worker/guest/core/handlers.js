// Callbacks that a plugin registers for an event.

import { requireFunction } from "./errors.js";

export class Handlers {
  // Each in a box of its own, so that one function can be registered twice and removed once.
  #boxes = new Set();
  #name;

  constructor(name) {
    this.#name = name;
  }

  /** Returns the function that removes it again. */
  add(handler) {
    const box = { handler: requireFunction(handler, this.#name) };
    this.#boxes.add(box);
    return () => void this.#boxes.delete(box);
  }

  /** In the order they were added. */
  list() {
    return [...this.#boxes].map((box) => box.handler);
  }
}

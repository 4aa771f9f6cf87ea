// Work that the web APIs put off. What one entry puts off shares a timer, so that a burst cannot use up the
// quota. It shares none with another entry, so it never waits for that entry or runs with its authority.

import { openEntry } from "../core/entry.js";
import { now } from "../core/intrinsics.js";

class Agenda {
  // In the order that they fall due. Those before `#next` are done, and that one always has a timer.
  #tasks = [];
  #next = 0;
  #setTimer;
  #perTurn;

  constructor(setTimer, perTurn) {
    this.#setTimer = setTimer;
    this.#perTurn = perTurn;
  }

  add(callback, delay) {
    const task = { callback, due: now() + delay, hasTimer: false };
    let [at, end] = [this.#next, this.#tasks.length];
    while (at < end) {
      const middle = (at + end) >> 1;
      if (this.#tasks[middle].due <= task.due) at = middle + 1;
      else end = middle;
    }
    if (at === this.#next) this.#wakeFor(task);
    this.#tasks.splice(at, 0, task);
  }

  #wakeFor(task) {
    if (task === undefined || task.hasTimer) return;
    this.#setTimer(() => this.#woken(task), task.due - now());
    task.hasTimer = true;
  }

  #woken(task) {
    task.hasTimer = false;
    const [ready, time] = [[], now()];
    // There may be none, since a long timer is cut short.
    while (ready.length < this.#perTurn && this.#tasks[this.#next]?.due <= time) {
      ready.push(this.#tasks[this.#next].callback);
      this.#tasks[this.#next++] = null;
    }
    if (this.#next * 2 >= this.#tasks.length) [this.#tasks, this.#next] = [this.#tasks.slice(this.#next), 0];
    this.#wakeFor(this.#tasks[this.#next]);
    for (const callback of ready) callback();
  }
}

/**
 * Like `setTimer`, which takes a callback and a delay, but with no bound on their number or length.
 * Promise jobs and other timers have their turn after `perTurn` callbacks that are due.
 */
export function sharingTimers(setTimer, perTurn) {
  const agendas = new WeakMap();
  return (callback, delay) => {
    if (!agendas.has(openEntry)) agendas.set(openEntry, new Agenda(setTimer, perTurn));
    agendas.get(openEntry).add(callback, delay);
  };
}

// What readable and writable streams share: queues, their strategies, and promises.

import { defineInterface, toDictionary } from "../../core/idl.js";

export function ignore() {}

/** A promise with its resolvers. Its rejection is not reported, since nobody need be waiting. */
export function deferred() {
  const { promise, resolve, reject } = Promise.withResolvers();
  promise.then(undefined, ignore);
  const box = {
    promise,
    pending: true,
    resolve: (value) => ((box.pending = false), resolve(value), box),
    reject: (reason) => ((box.pending = false), reject(reason), box),
  };
  return box;
}

/** The same box if it is still pending, or a new one, rejected either way. */
export function rejected(box, reason) {
  return (box.pending ? box : deferred()).reject(reason);
}

/** What `work` gives or throws, as a promise. */
export function promised(work) {
  try {
    return Promise.resolve(work());
  } catch (thrown) {
    return Promise.reject(thrown);
  }
}

/** The named methods of a source, sink or transformer, bound to it, or undefined where it has none. */
export function callbacksOf(object, names) {
  const callbacks = {};
  for (const name of names) {
    const method = object[name];
    if (method !== undefined && typeof method !== "function") throw new TypeError(`\`${name}\` must be a function`);
    callbacks[name] = method && ((...args) => Reflect.apply(method, object, args));
  }
  return callbacks;
}

/** Unlike `Array.prototype.shift`, taking from it costs the same however long it is. */
export class Fifo {
  #items = [];
  #start = 0;

  get length() {
    return this.#items.length - this.#start;
  }

  get first() {
    return this.#items[this.#start];
  }

  push(item) {
    this.#items.push(item);
  }

  shift() {
    const item = this.first;
    this.#items[this.#start++] = undefined;
    if (this.#start * 2 >= this.#items.length) {
      this.#items = this.#items.slice(this.#start);
      this.#start = 0;
    }
    return item;
  }

  /** Empties it. */
  takeAll() {
    const items = this.#items.slice(this.#start);
    this.#items = [];
    this.#start = 0;
    return items;
  }
}

export class SizedQueue {
  #entries = new Fifo();
  size = 0;

  get length() {
    return this.#entries.length;
  }

  get first() {
    return this.#entries.first.chunk;
  }

  push(chunk, size) {
    if (!(size >= 0 && size < Infinity)) throw new RangeError("a chunk's size must be a finite number, 0 or more");
    this.#entries.push({ chunk, size });
    this.size += size;
  }

  shift() {
    const { chunk, size } = this.#entries.shift();
    this.size = Math.max(this.size - size, 0);
    return chunk;
  }

  /** Of bytes: take this many, which it must have, from as many chunks as hold them. */
  shiftBytes(count) {
    const pieces = [];
    let left = count;
    for (; left > 0 && this.first.length <= left; left -= pieces.at(-1).length) pieces.push(this.shift());
    if (left > 0) {
      const entry = this.#entries.first;
      pieces.push(entry.chunk.subarray(0, left));
      Object.assign(entry, { chunk: entry.chunk.subarray(left), size: entry.size - left });
      this.size -= left;
    }
    return pieces;
  }
}

/** `{highWaterMark, size}`, read in that order. Either may be undefined. */
export function readStrategy(strategy) {
  const given = toDictionary(strategy, "a queuing strategy");
  const mark = given.highWaterMark;
  const highWaterMark = mark === undefined ? undefined : +mark;
  const { size } = given;
  if (size !== undefined && typeof size !== "function") throw new TypeError("`size` must be a function");
  return { highWaterMark, size };
}

export function completeStrategy({ highWaterMark, size }, defaultMark) {
  if (!((highWaterMark ?? 0) >= 0)) throw new RangeError("`highWaterMark` must be a number, 0 or more");
  return { highWaterMark: highWaterMark ?? defaultMark, sizeOf: size ? (chunk) => +size(chunk) : () => 1 };
}

function strategyClass(name, size) {
  const { [name]: Class } = {
    [name]: class {
      #highWaterMark;

      constructor(init) {
        const { highWaterMark } = toDictionary(init);
        if (highWaterMark === undefined) throw new TypeError("`highWaterMark` is required");
        this.#highWaterMark = +highWaterMark;
      }

      get highWaterMark() {
        return this.#highWaterMark;
      }

      get size() {
        return size;
      }
    },
  };
  Object.defineProperty(size, "name", { value: "size" });
  defineInterface(Class);
  return Class;
}

export const CountQueuingStrategy = strategyClass("CountQueuingStrategy", () => 1);
export const ByteLengthQueuingStrategy = strategyClass("ByteLengthQueuingStrategy", (chunk) => chunk.byteLength);

// The ways to read a stream: its two readers, and `for await`.

import { defineInterface, toDictionary, toInteger } from "../../core/idl.js";
import { readableOf, ReadLock } from "./source.js";

const LOCKS = new WeakMap();

function lockOf(reader) {
  if (!LOCKS.has(reader)) throw new TypeError("a stream's reader is needed");
  return LOCKS.get(reader);
}

/** What `work` does with the reader's stream, unless it has none. */
function whileLocked(reader, work) {
  try {
    const { readable } = lockOf(reader);
    if (readable === null) throw new TypeError("the reader was released");
    return work(readable);
  } catch (thrown) {
    return Promise.reject(thrown);
  }
}

export class ReadableStreamDefaultReader {
  constructor(stream) {
    LOCKS.set(this, new ReadLock(readableOf(stream)));
  }

  read() {
    return whileLocked(this, (readable) => {
      const { promise, resolve, reject } = Promise.withResolvers();
      readable.read({
        chunk: (value) => resolve({ done: false, value }),
        close: () => resolve({ done: true, value: undefined }),
        error: reject,
      });
      return promise;
    });
  }
}

export class ReadableStreamBYOBReader {
  // Each read may take several chunks, so it waits for the one before.
  #last = null;

  constructor(stream) {
    if (!readableOf(stream).isBytes) throw new TypeError('this reader needs a stream of `type: "bytes"`');
    LOCKS.set(this, new ReadLock(readableOf(stream)));
  }

  read(view, options = undefined) {
    return whileLocked(this, () => {
      if (!ArrayBuffer.isView(view) || view.byteLength === 0) throw new TypeError("read needs a view with room in it");
      const { min = 1 } = toDictionary(options);
      const { buffer, byteOffset, byteLength, constructor: View, BYTES_PER_ELEMENT: width = 1 } = view;
      const least = toInteger(min, "`min`") * width;
      if (least === 0) throw new TypeError("`min` cannot be 0");
      if (least > byteLength) throw new RangeError("`min` is more than the view holds");
      const target = new Uint8Array(buffer.transferToFixedLength(), byteOffset, byteLength);
      const next = () => whileLocked(this, (readable) => fill(readable, target, least, width));
      const filled = this.#last?.then(next, next) ?? next();
      this.#last = filled;
      const forget = () => this.#last === filled && (this.#last = null);
      filled.then(forget, forget);
      return filled.then((size) => ({ done: size < least, value: new View(target.buffer, byteOffset, size / width) }));
    });
  }
}

/** Resolves with the number of bytes, once they are enough and no more are at hand. */
function fill(readable, target, least, width) {
  const { promise, resolve, reject } = Promise.withResolvers();
  let size = 0;
  const more = () => readable.read({ takes, chunk, close, error: reject });
  function takes(atHand) {
    const total = Math.min(size + atHand, target.length);
    // Once there are enough, the start of a further element stays in the stream.
    return (total < least ? total : total - (total % width)) - size;
  }
  function chunk(pieces) {
    for (const piece of pieces) {
      target.set(piece, size);
      size += piece.length;
    }
    if (size < least) more();
    else resolve(size);
  }
  function close() {
    if (size % width) reject(new TypeError("the stream ended inside an element"));
    else resolve(size);
  }
  more();
  return promise;
}

const READER_MEMBERS = {
  get closed() {
    return LOCKS.get(this)?.closed.promise ?? Promise.reject(new TypeError("a stream's reader is needed"));
  },
  cancel(reason = undefined) {
    return whileLocked(this, (readable) => readable.cancel(reason));
  },
  releaseLock() {
    lockOf(this).release();
  },
};

for (const Reader of [ReadableStreamDefaultReader, ReadableStreamBYOBReader]) {
  Object.defineProperties(Reader.prototype, Object.getOwnPropertyDescriptors(READER_MEMBERS));
  defineInterface(Reader);
}

const ASYNC_ITERATORS = Object.getPrototypeOf(Object.getPrototypeOf(async function* () {}.prototype));

export function iterateStream(readable, preventCancel) {
  const lock = new ReadLock(readable);
  let last = null;
  const inTurn = (step) => (last = last?.then(step, step) ?? step());
  function next() {
    const { promise, resolve, reject } = Promise.withResolvers();
    const close = () => (lock.release(), resolve({ value: undefined, done: true }));
    const error = (reason) => (lock.release(), reject(reason));
    if (lock.readable) readable.read({ chunk: (value) => resolve({ value, done: false }), close, error });
    else close();
    return promise;
  }
  async function stop(value) {
    const cancelled = lock.readable && !preventCancel ? readable.cancel(value) : null;
    lock.release();
    await cancelled;
    return { value, done: true };
  }
  const methods = {
    __proto__: ASYNC_ITERATORS,
    next: () => inTurn(next),
    return: (value) => inTurn(() => stop(value)),
  };
  return Object.create(methods);
}

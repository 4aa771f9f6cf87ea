// The inside of a readable stream: its state, its queue, and the controller that its source is given.

import { defineInterface, INTERNAL, requireInternal } from "../../core/idl.js";
import { deferred, Fifo, ignore, promised, rejected, SizedQueue } from "./queuing.js";

/** The `Readable` of each `ReadableStream`. */
export const READABLES = new WeakMap();

export function readableOf(stream) {
  if (!READABLES.has(stream)) throw new TypeError("a ReadableStream is needed");
  return READABLES.get(stream);
}

export class Readable {
  state = "readable";
  storedError;
  disturbed = false;
  lock = null;
  #queue = new SizedQueue();
  #source;
  #strategy;
  #controller;
  #started = false;
  #closeRequested = false;
  #pulling = false;
  #pullAgain = false;

  /** `source` may have `start`, `pull` and `cancel`. */
  constructor(source, strategy = { highWaterMark: 1, sizeOf: () => 1 }, isBytes = false) {
    this.isBytes = isBytes;
    this.#source = source;
    this.#strategy = strategy;
    const Controller = isBytes ? ReadableByteStreamController : ReadableStreamDefaultController;
    this.#controller = new Controller(INTERNAL, this);
    const started = source.start?.(this.#controller);
    new Promise((resolve) => resolve(started)).then(
      () => {
        this.#started = true;
        this.#pullIfNeeded();
      },
      (reason) => this.error(reason),
    );
  }

  get desiredSize() {
    if (this.state !== "readable") return this.state === "closed" ? 0 : null;
    return this.#strategy.highWaterMark - this.#queue.size;
  }

  get isOpen() {
    return this.state === "readable" && !this.#closeRequested;
  }

  get wantsMore() {
    return this.isOpen && this.#started && (this.lock?.requests.length > 0 || this.desiredSize > 0);
  }

  enqueue(chunk) {
    if (!this.isOpen) return;
    if (this.isBytes) {
      this.#queue.push(chunk, chunk.length);
      while (this.#queue.length && this.lock?.requests.length) this.#serve(this.lock.requests.shift());
    } else if (this.lock?.requests.length) {
      this.lock.requests.shift().chunk(chunk);
    } else {
      try {
        this.#queue.push(chunk, this.#strategy.sizeOf(chunk));
      } catch (thrown) {
        this.error(thrown);
        throw thrown;
      }
    }
    this.#pullIfNeeded();
  }

  close() {
    if (!this.isOpen) return;
    this.#closeRequested = true;
    if (this.#queue.length === 0) this.#finish();
  }

  error(reason) {
    if (this.state !== "readable") return;
    Object.assign(this, { state: "errored", storedError: reason });
    this.#queue = new SizedQueue();
    this.#source = {};
    this.lock?.closed.reject(reason);
    for (const request of this.lock?.requests.takeAll() ?? []) request.error(reason);
  }

  cancel(reason) {
    this.disturbed = true;
    if (this.state === "closed") return Promise.resolve();
    if (this.state === "errored") return Promise.reject(this.storedError);
    const source = this.#source;
    this.#queue = new SizedQueue();
    this.#finish();
    return promised(() => source.cancel?.(reason)).then(ignore);
  }

  /**
   * `request` has `chunk`, `close` and `error`, one of which is called. One for bytes may have `takes`, which
   * says how many it wants of those at hand, and then it gets them as a list of pieces.
   */
  read(request) {
    this.disturbed = true;
    if (this.state === "closed") return request.close();
    if (this.state === "errored") return request.error(this.storedError);
    if (this.#queue.length) return this.#serve(request);
    this.lock.requests.push(request);
    this.#pullIfNeeded();
  }

  #serve(request) {
    const chunk = request.takes ? this.#queue.shiftBytes(request.takes(this.#queue.size)) : this.#queue.shift();
    if (this.#closeRequested && this.#queue.length === 0) this.#finish();
    else this.#pullIfNeeded();
    request.chunk(chunk);
  }

  #finish() {
    this.state = "closed";
    this.#source = {};
    this.lock?.closed.resolve();
    for (const request of this.lock?.requests.takeAll() ?? []) request.close();
  }

  #pullIfNeeded() {
    if (!this.wantsMore) return;
    this.#pullAgain = this.#pulling;
    if (this.#pulling) return;
    this.#pulling = true;
    promised(() => this.#source.pull?.(this.#controller)).then(
      () => {
        this.#pulling = false;
        if (this.#pullAgain) {
          this.#pullAgain = false;
          this.#pullIfNeeded();
        }
      },
      (reason) => this.error(reason),
    );
  }
}

/** The sole right to read a stream. `readable` is null once it is released. */
export class ReadLock {
  requests = new Fifo();
  closed = deferred();

  constructor(readable) {
    if (readable.lock) throw new TypeError("the stream is locked to another reader");
    this.readable = readable;
    readable.lock = this;
    if (readable.state === "closed") this.closed.resolve();
    if (readable.state === "errored") this.closed.reject(readable.storedError);
  }

  release() {
    if (this.readable === null) return;
    const error = new TypeError("the reader was released");
    this.closed = rejected(this.closed, error);
    this.readable = this.readable.lock = null;
    for (const request of this.requests.takeAll()) request.error(error);
  }
}

function requireOpen(readable) {
  if (!readable.isOpen) throw new TypeError("the stream is closed or has failed");
  return readable;
}

function controllerClass(name, toChunk) {
  const { [name]: Class } = {
    [name]: class {
      #readable;

      constructor(key, readable) {
        requireInternal(key);
        this.#readable = readable;
      }

      get desiredSize() {
        return this.#readable.desiredSize;
      }

      enqueue(chunk = undefined) {
        requireOpen(this.#readable).enqueue(toChunk(chunk));
      }

      close() {
        requireOpen(this.#readable).close();
      }

      error(reason = undefined) {
        this.#readable.error(reason);
      }
    },
  };
  defineInterface(Class);
  return Class;
}

/** The stream takes the chunk's memory from whoever gave it. */
function transferredBytes(view) {
  if (!ArrayBuffer.isView(view) || view.byteLength === 0) throw new TypeError("a chunk must be a view of some bytes");
  const { buffer, byteOffset, byteLength } = view;
  return new Uint8Array(buffer.transferToFixedLength(), byteOffset, byteLength);
}

export const ReadableStreamDefaultController = controllerClass("ReadableStreamDefaultController", (chunk) => chunk);
export const ReadableByteStreamController = controllerClass("ReadableByteStreamController", transferredBytes);

// A source is never lent a reader's buffer: it enqueues, and the reader copies.
Object.defineProperty(ReadableByteStreamController.prototype, "byobRequest", { get: () => null, enumerable: true });

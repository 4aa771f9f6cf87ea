// `WritableStream`, its writer and its controller, over one `Writable` that holds their state.

import { defineInterface, INTERNAL, isObject, requireInternal } from "../../core/idl.js";
import { abortSignal, createSignal } from "../../globals/abort.js";
import {
  callbacksOf,
  completeStrategy,
  deferred,
  Fifo,
  promised,
  readStrategy,
  rejected,
  SizedQueue,
} from "./queuing.js";

const WRITABLES = new WeakMap();
// Stands in the queue after the last chunk.
const END = Symbol("end");

export function writableOf(stream) {
  if (!WRITABLES.has(stream)) throw new TypeError("a WritableStream is needed");
  return WRITABLES.get(stream);
}

export class Writable {
  // A failure makes it "erroring" until the sink has finished what it was doing.
  state = "writable";
  storedError;
  lock = null;
  backpressure;
  signal = createSignal();
  #queue = new SizedQueue();
  #sink;
  #strategy;
  #controller = new WritableStreamDefaultController(INTERNAL, this);
  #started = false;
  // The resolvers of what has been asked for, and of the one thing that the sink is doing.
  #writes = new Fifo();
  #close = null;
  #abort = null;
  #inFlight = null;

  /** `sink` may have `start`, `write`, `close` and `abort`. */
  constructor(sink, strategy) {
    this.#sink = sink;
    this.#strategy = strategy;
    this.backpressure = this.desiredSize <= 0;
    const started = sink.start?.(this.#controller);
    new Promise((resolve) => resolve(started)).then(
      () => {
        this.#started = true;
        this.#advance();
      },
      (reason) => {
        this.#started = true;
        this.#sinkFailed(reason);
      },
    );
  }

  get desiredSize() {
    if (this.state !== "writable") return this.state === "closed" ? 0 : null;
    return this.#strategy.highWaterMark - this.#queue.size;
  }

  get isClosing() {
    return this.#close !== null;
  }

  get hasEnded() {
    return this.state === "closed" || this.state === "errored";
  }

  write(chunk, lock) {
    let size = 1;
    try {
      if (this.#sink) size = this.#strategy.sizeOf(chunk);
    } catch (thrown) {
      this.error(thrown);
    }
    if (lock !== this.lock) return Promise.reject(new TypeError("the writer was released"));
    if (this.state === "errored") return Promise.reject(this.storedError);
    if (this.isClosing || this.state === "closed") return Promise.reject(new TypeError("the stream is closed"));
    if (this.state === "erroring") return Promise.reject(this.storedError);
    const request = Promise.withResolvers();
    this.#writes.push(request);
    try {
      this.#queue.push(chunk, size);
    } catch (thrown) {
      this.error(thrown);
      return request.promise;
    }
    this.#updateBackpressure();
    this.#advance();
    return request.promise;
  }

  close() {
    if (this.hasEnded || this.isClosing) return Promise.reject(new TypeError("the stream is closed or has failed"));
    const { promise } = (this.#close = Promise.withResolvers());
    if (this.backpressure && this.state === "writable") this.lock?.ready.resolve();
    this.#queue.push(END, 0);
    this.#advance();
    return promise;
  }

  abort(reason) {
    if (!this.hasEnded) abortSignal(this.signal, reason);
    if (this.hasEnded) return Promise.resolve();
    if (this.#abort) return this.#abort.promise;
    const tooLate = this.state === "erroring";
    const { promise } = (this.#abort = { ...Promise.withResolvers(), reason, tooLate });
    this.error(reason);
    return promise;
  }

  error(reason) {
    if (this.state !== "writable") return;
    Object.assign(this, { state: "erroring", storedError: reason });
    if (this.lock) this.lock.ready = rejected(this.lock.ready, reason);
    if (this.#started && !this.#inFlight) this.#finishErroring();
  }

  #sinkFailed(reason) {
    if (this.state === "writable") this.error(reason);
    else this.#finishErroring();
  }

  #finishErroring() {
    const [sink, abort] = [this.#sink, this.#abort];
    this.state = "errored";
    this.#queue = new SizedQueue();
    this.#sink = this.#abort = null;
    for (const request of this.#writes.takeAll()) request.reject(this.storedError);
    const tellTheRest = () => {
      this.#close?.reject(this.storedError);
      this.#close = null;
      this.lock?.closed.reject(this.storedError);
    };
    if (!abort || abort.tooLate) {
      abort?.reject(this.storedError);
      return tellTheRest();
    }
    promised(() => sink.abort?.(abort.reason)).then(
      () => (abort.resolve(), tellTheRest()),
      (reason) => (abort.reject(reason), tellTheRest()),
    );
  }

  #advance() {
    if (!this.#started || this.#inFlight) return;
    if (this.state === "erroring") this.#finishErroring();
    else if (this.#queue.length && this.#queue.first === END) this.#closeSink();
    else if (this.#queue.length) this.#writeToSink(this.#queue.first);
  }

  #writeToSink(chunk) {
    const request = (this.#inFlight = this.#writes.shift());
    promised(() => this.#sink.write?.(chunk, this.#controller)).then(
      () => {
        request.resolve();
        this.#inFlight = null;
        this.#queue.shift();
        this.#updateBackpressure();
        this.#advance();
      },
      (reason) => {
        request.reject(reason);
        this.#inFlight = null;
        this.#sinkFailed(reason);
      },
    );
  }

  #closeSink() {
    const [request, sink] = [(this.#inFlight = this.#close), this.#sink];
    this.#queue.shift();
    this.#sink = null;
    const settle = (how, reason) => {
      request[how](reason);
      this.#abort?.[how](reason);
      this.#inFlight = this.#close = this.#abort = null;
    };
    promised(() => sink.close?.()).then(
      () => {
        settle("resolve");
        Object.assign(this, { state: "closed", storedError: undefined });
        this.lock?.closed.resolve();
      },
      (reason) => {
        settle("reject", reason);
        this.#sinkFailed(reason);
      },
    );
  }

  #updateBackpressure() {
    const backpressure = this.desiredSize <= 0;
    if (this.isClosing || this.state !== "writable" || backpressure === this.backpressure) return;
    this.backpressure = backpressure;
    if (this.lock && backpressure) this.lock.ready = deferred();
    else this.lock?.ready.resolve();
  }
}

/** The sole right to write to a stream. `writable` is null once it is released. */
export class WriteLock {
  ready = deferred();
  closed = deferred();

  constructor(writable) {
    if (writable.lock) throw new TypeError("the stream is locked to another writer");
    this.writable = writable;
    writable.lock = this;
    const { state, storedError } = writable;
    if (state === "erroring" || state === "errored") this.ready.reject(storedError);
    else if (state === "closed" || writable.isClosing || !writable.backpressure) this.ready.resolve();
    if (state === "errored") this.closed.reject(storedError);
    if (state === "closed") this.closed.resolve();
  }

  release() {
    if (this.writable === null) return;
    const error = new TypeError("the writer was released");
    this.ready = rejected(this.ready, error);
    this.closed = rejected(this.closed, error);
    this.writable = this.writable.lock = null;
  }
}

export class WritableStream {
  constructor(sink = {}, strategy = undefined) {
    WRITABLES.set(this, sink === INTERNAL ? strategy : fromSink(sink, strategy));
  }

  get locked() {
    return writableOf(this).lock !== null;
  }

  abort(reason = undefined) {
    return promised(() => unlocked(this).abort(reason));
  }

  close() {
    return promised(() => unlocked(this).close());
  }

  getWriter() {
    return new WritableStreamDefaultWriter(this);
  }
}

function fromSink(sink, strategy) {
  if (!isObject(sink)) throw new TypeError("a stream's sink must be an object");
  const given = readStrategy(strategy);
  const { abort, close, start } = callbacksOf(sink, ["abort", "close", "start"]);
  const { type } = sink;
  const { write } = callbacksOf(sink, ["write"]);
  if (type !== undefined) throw new RangeError("a sink has no `type`");
  return new Writable({ abort, close, start, write }, completeStrategy(given, 1));
}

function unlocked(stream) {
  const writable = writableOf(stream);
  if (writable.lock) throw new TypeError("the stream is locked to a writer");
  return writable;
}

export class WritableStreamDefaultWriter {
  #lock;

  constructor(stream) {
    this.#lock = new WriteLock(writableOf(stream));
  }

  get ready() {
    return promised(() => this.#lock.ready.promise);
  }

  get closed() {
    return promised(() => this.#lock.closed.promise);
  }

  get desiredSize() {
    return this.#writable.desiredSize;
  }

  write(chunk = undefined) {
    return promised(() => this.#writable.write(chunk, this.#lock));
  }

  close() {
    return promised(() => this.#writable.close());
  }

  abort(reason = undefined) {
    return promised(() => this.#writable.abort(reason));
  }

  releaseLock() {
    this.#lock.release();
  }

  get #writable() {
    if (this.#lock.writable === null) throw new TypeError("the writer was released");
    return this.#lock.writable;
  }
}

export class WritableStreamDefaultController {
  #writable;

  constructor(key, writable) {
    requireInternal(key);
    this.#writable = writable;
  }

  get signal() {
    return this.#writable.signal;
  }

  error(reason = undefined) {
    this.#writable.error(reason);
  }
}

defineInterface(WritableStream);
defineInterface(WritableStreamDefaultWriter);
defineInterface(WritableStreamDefaultController);

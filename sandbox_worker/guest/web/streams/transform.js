import { defineInterface, INTERNAL, isObject, requireInternal } from "../../core/idl.js";
import { callbacksOf, completeStrategy, deferred, promised, readStrategy } from "./queuing.js";
import { streamOf } from "./readable.js";
import { Readable } from "./source.js";
import { Writable, WritableStream } from "./writable.js";

/** Joins a `Writable` to a `Readable`, and holds writes back while nobody reads. */
class Transform {
  #transformer;
  #controller = new TransformStreamDefaultController(INTERNAL, this);
  // Pending while the readable side wants no more.
  #wanted = deferred();
  // Settles when the readable side has had enough, so that it does not pull again before.
  #pulled = null;
  // The outcome of `flush` or `cancel`, of which only one runs.
  #finished = null;

  constructor(transformer, writableStrategy, readableStrategy) {
    this.#transformer = transformer;
    const started = deferred();
    const start = () => started.promise;
    const sink = {
      start,
      write: (chunk) => this.#write(chunk),
      close: () => this.#close(),
      abort: (why) => this.#abort(why),
    };
    this.writable = new Writable(sink, writableStrategy);
    this.readable = new Readable(
      { start, pull: () => this.#pull(), cancel: (why) => this.#cancel(why) },
      readableStrategy,
    );
    started.resolve(transformer.start?.(this.#controller));
  }

  enqueue(chunk) {
    if (!this.readable.isOpen) throw new TypeError("the readable side is closed or has failed");
    try {
      this.readable.enqueue(chunk);
    } catch (thrown) {
      this.#stopWriting(thrown);
      throw this.readable.storedError;
    }
    if (!this.readable.wantsMore && !this.#wanted.pending) {
      this.#pulled?.resolve();
      this.#wanted = deferred();
    }
  }

  error(reason) {
    this.readable.error(reason);
    this.#stopWriting(reason);
  }

  terminate() {
    this.readable.close();
    this.#stopWriting(new TypeError("the stream was terminated"));
  }

  #pull() {
    this.#wanted.resolve();
    this.#pulled = deferred();
    return this.#pulled.promise;
  }

  #stopWriting(reason) {
    this.#transformer = {};
    this.writable.error(reason);
    this.#wanted.resolve();
  }

  #write(chunk) {
    const transform = () =>
      promised(() => {
        const { transform } = this.#transformer;
        return transform ? transform(chunk, this.#controller) : this.enqueue(chunk);
      }).then(undefined, (reason) => {
        this.error(reason);
        throw reason;
      });
    if (!this.#wanted.pending) return transform();
    return this.#wanted.promise.then(() => {
      if (this.writable.state === "erroring") throw this.writable.storedError;
      return transform();
    });
  }

  #close() {
    const { readable } = this;
    return this.#finish(
      "flush",
      this.#controller,
      readable,
      () => readable.close(),
      (why) => readable.error(why),
    );
  }

  #abort(reason) {
    const fail = (why) => this.readable.error(why);
    return this.#finish("cancel", reason, this.readable, () => fail(reason), fail);
  }

  #cancel(reason) {
    const fail = (why) => this.#stopWriting(why);
    return this.#finish("cancel", reason, this.writable, () => fail(reason), fail);
  }

  /** Call the transformer's last method, and then end `side` with `succeed` or `fail`. */
  #finish(method, argument, side, succeed, fail) {
    if (this.#finished) return this.#finished.promise;
    const finished = (this.#finished = deferred());
    const outcome = promised(() => this.#transformer[method]?.(argument));
    this.#transformer = {};
    outcome.then(
      () => (side.state === "errored" ? finished.reject(side.storedError) : (succeed(), finished.resolve())),
      (reason) => (fail(reason), finished.reject(reason)),
    );
    return finished.promise;
  }
}

export class TransformStream {
  #readable;
  #writable;

  constructor(transformer = {}, writableStrategy = undefined, readableStrategy = undefined) {
    if (!isObject(transformer)) throw new TypeError("a transformer must be an object");
    const [writing, reading] = [readStrategy(writableStrategy), readStrategy(readableStrategy)];
    const callbacks = callbacksOf(transformer, ["cancel", "flush", "start", "transform"]);
    if (transformer.readableType !== undefined || transformer.writableType !== undefined) {
      throw new RangeError("a transformer has no `readableType` or `writableType`");
    }
    const { readable, writable } = new Transform(callbacks, completeStrategy(writing, 1), completeStrategy(reading, 0));
    this.#readable = streamOf(readable);
    this.#writable = new WritableStream(INTERNAL, writable);
  }

  get readable() {
    return this.#readable;
  }

  get writable() {
    return this.#writable;
  }
}

export class TransformStreamDefaultController {
  #transform;

  constructor(key, transform) {
    requireInternal(key);
    this.#transform = transform;
  }

  get desiredSize() {
    return this.#transform.readable.desiredSize;
  }

  enqueue(chunk = undefined) {
    this.#transform.enqueue(chunk);
  }

  error(reason = undefined) {
    this.#transform.error(reason);
  }

  terminate() {
    this.#transform.terminate();
  }
}

defineInterface(TransformStream);
defineInterface(TransformStreamDefaultController);

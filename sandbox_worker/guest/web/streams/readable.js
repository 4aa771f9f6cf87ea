// `ReadableStream`, and the streams that the SDK makes of other things.

import { defineInterface, INTERNAL, isObject, toChoice, toDictionary } from "../../core/idl.js";
import { webModule } from "../../core/lazy.js";
import { requireSignal } from "../../globals/abort.js";
import { callbacksOf, completeStrategy, deferred, ignore, promised, readStrategy } from "./queuing.js";
import { iterateStream, ReadableStreamBYOBReader, ReadableStreamDefaultReader } from "./readers.js";
import { Readable, readableOf, READABLES, ReadLock } from "./source.js";

const CHUNK_BYTES = 64 * 1024;
// Such a stream pulls only when it is read.
const ON_DEMAND = { highWaterMark: 0, sizeOf: () => 1 };

const pipes = () => webModule("streams/pipe.js");

export class ReadableStream {
  constructor(source = {}, strategy = undefined) {
    READABLES.set(this, source === INTERNAL ? strategy : fromSource(source, strategy));
  }

  static from(iterable) {
    return streamOf(fromIterable(iterable));
  }

  get locked() {
    return readableOf(this).lock !== null;
  }

  cancel(reason = undefined) {
    return promised(() => unlocked(this).cancel(reason));
  }

  getReader(options = undefined) {
    const { mode } = toDictionary(options);
    if (mode === undefined) return new ReadableStreamDefaultReader(this);
    toChoice(mode, ["byob"], "`mode`");
    return new ReadableStreamBYOBReader(this);
  }

  pipeTo(destination, options = undefined) {
    return promised(() => pipe(this, destination, options));
  }

  pipeThrough(pair, options = undefined) {
    readableOf(this);
    const { readable } = toDictionary(pair, "a transform");
    readableOf(readable);
    pipe(this, pair.writable, options).then(undefined, ignore);
    return readable;
  }

  tee() {
    return teeStream(this, false);
  }

  values(options = undefined) {
    return iterateStream(readableOf(this), !!toDictionary(options).preventCancel);
  }
}

defineInterface(ReadableStream);
Object.defineProperty(ReadableStream.prototype, Symbol.asyncIterator, {
  value: ReadableStream.prototype.values,
  writable: true,
  configurable: true,
});

export function streamOf(readable) {
  return new ReadableStream(INTERNAL, readable);
}

function unlocked(stream) {
  const readable = readableOf(stream);
  if (readable.lock) throw new TypeError("the stream is locked to a reader");
  return readable;
}

function pipe(stream, destination, options) {
  readableOf(stream);
  const writable = webModule("streams/writable.js").writableOf(destination);
  const { preventAbort, preventCancel, preventClose, signal } = toDictionary(options);
  if (signal !== undefined) requireSignal(signal);
  return pipes().pipe(unlocked(stream), writable, { preventAbort, preventCancel, preventClose, signal });
}

function fromSource(source, strategy) {
  if (!isObject(source)) throw new TypeError("a stream's source must be an object");
  const given = readStrategy(strategy);
  const { autoAllocateChunkSize } = source;
  const callbacks = callbacksOf(source, ["cancel", "pull", "start"]);
  const { type } = source;
  if (type === undefined) return new Readable(callbacks, completeStrategy(given, 1));
  toChoice(type, ["bytes"], "`type`");
  if (given.size) throw new RangeError("a stream of bytes counts their size itself");
  if (autoAllocateChunkSize !== undefined) throw new TypeError("`autoAllocateChunkSize` is not supported: use enqueue");
  return new Readable(callbacks, completeStrategy(given, 0), true);
}

function fromIterable(iterable) {
  const asyncMethod = iterable[Symbol.asyncIterator] ?? null;
  const iterator = Reflect.apply(asyncMethod ?? iterable[Symbol.iterator], iterable, []);
  const checked = (result) => {
    if (!isObject(result)) throw new TypeError("an iterator and its results must be objects");
    return result;
  };
  const { next } = checked(iterator);
  const source = {
    async pull() {
      const result = checked(await Reflect.apply(next, iterator, []));
      if (result.done) readable.close();
      else readable.enqueue(asyncMethod ? result.value : await result.value);
    },
    async cancel(reason) {
      const stop = iterator.return ?? null;
      if (stop !== null) checked(await Reflect.apply(stop, iterator, [reason]));
    },
  };
  const readable = new Readable(source, ON_DEMAND);
  return readable;
}

/** Copies of these bytes. `check` may throw to fail the stream. */
export function streamOfBytes(bytes, check = ignore) {
  let offset = 0;
  function pull() {
    check();
    if (offset < bytes.length) readable.enqueue(bytes.slice(offset, (offset += CHUNK_BYTES)));
    if (offset >= bytes.length) readable.close();
  }
  const readable = new Readable({ pull }, ON_DEMAND, true);
  return streamOf(readable);
}

/** Two streams that each get every chunk. */
export function teeStream(stream, copiesBytes) {
  const readable = readableOf(stream);
  const lock = new ReadLock(readable);
  const cancelled = deferred();
  const reasons = new Map();
  let [reading, readAgain] = [false, false];

  function pass(chunk) {
    readAgain = false;
    const copies = (copiesBytes || readable.isBytes) && chunk instanceof Uint8Array;
    const chunks = [chunk, copies ? chunk.slice() : chunk];
    branches.forEach((branch, index) => branch.enqueue(chunks[index]));
    reading = false;
    if (readAgain) pull();
  }
  function end(finish) {
    branches.forEach(finish);
    if (reasons.size < 2) cancelled.resolve();
  }
  function pull() {
    if (reading) return void (readAgain = true);
    reading = true;
    readable.read({
      // A turn later, so that a failure which is already known reaches the branches first.
      chunk: (chunk) => queueMicrotask(() => pass(chunk)),
      close: () => end((branch) => branch.close()),
      error: ignore,
    });
  }
  const branches = [0, 1].map((index) => {
    function cancel(reason) {
      if (reasons.set(index, reason).size === 2) cancelled.resolve(readable.cancel([reasons.get(0), reasons.get(1)]));
      return cancelled.promise;
    }
    return new Readable({ pull, cancel }, readable.isBytes ? ON_DEMAND : undefined, readable.isBytes);
  });
  lock.closed.promise.then(undefined, (reason) => end((branch) => branch.error(reason)));
  return branches.map(streamOf);
}

// The rest serves the body of a request or a response.

export function isDisturbed(stream) {
  return readableOf(stream).disturbed;
}

export function cancelStream(stream, reason) {
  readableOf(stream).cancel(reason).then(undefined, ignore);
}

/** A new stream of the same chunks, which leaves this one locked and used. */
export function takeOver(stream) {
  const readable = readableOf(stream);
  const taken = streamOf(fromIterable({ [Symbol.asyncIterator]: () => iterateStream(readable, false) }));
  readable.disturbed = true;
  return taken;
}

export async function readAllBytes(stream, check) {
  const { readable } = new ReadLock(readableOf(stream));
  const chunks = [];
  for (;;) {
    const { promise, resolve, reject } = Promise.withResolvers();
    readable.read({ chunk: (chunk) => resolve(chunks.push(chunk)), close: () => resolve(0), error: reject });
    const more = await promise;
    check();
    if (!more) return chunks;
    if (!(chunks.at(-1) instanceof Uint8Array)) throw new TypeError("each chunk of a body must be a Uint8Array");
  }
}

// Moves chunks from a readable stream to a writable one, and carries either's end to the other.

import { ignore } from "./queuing.js";
import { ReadLock } from "./source.js";
import { WriteLock } from "./writable.js";

export function pipe(readable, writable, { preventAbort, preventCancel, preventClose, signal }) {
  // Taken first, since it is the one that may be refused.
  const writer = new WriteLock(writable);
  const reader = new ReadLock(readable);
  const { promise, resolve, reject } = Promise.withResolvers();
  let lastWrite = Promise.resolve();
  let ending = false;
  readable.disturbed = true;

  /** Once what was read is written, do `action`. `failure` is a list of the pipe's error, if it has one. */
  function end(action, ...failure) {
    if (ending) return;
    ending = true;
    const act = () => (action ? action().then(() => finish(...failure), finish) : finish(...failure));
    if (writable.state === "writable" && !writable.isClosing) written().then(act);
    else act();
  }

  function written() {
    const awaited = lastWrite;
    return awaited.then(() => (awaited === lastWrite ? undefined : written()));
  }

  function finish(...failure) {
    writer.release();
    reader.release();
    signal?.removeEventListener("abort", abort);
    if (failure.length) reject(failure[0]);
    else resolve();
  }

  function abort() {
    const { reason } = signal;
    const both = () =>
      Promise.all([
        !preventAbort && writable.state === "writable" && writable.abort(reason),
        !preventCancel && readable.state === "readable" && readable.cancel(reason),
      ]);
    end(both, reason);
  }

  function closeDestination() {
    if (writable.isClosing || writable.state === "closed") return Promise.resolve();
    return writable.state === "errored" ? Promise.reject(writable.storedError) : writable.close();
  }

  const sourceFailed = (reason) => end(!preventAbort && (() => writable.abort(reason)), reason);
  const destinationFailed = (reason) => end(!preventCancel && (() => readable.cancel(reason)), reason);
  const sourceClosed = () => end(!preventClose && closeDestination);

  function move() {
    if (ending) return;
    if (writer.ready.pending) return void writer.ready.promise.then(move, ignore);
    if (writable.state !== "writable") return;
    readable.read({
      // Never within the source's own call to `enqueue`.
      chunk(chunk) {
        lastWrite = Promise.resolve().then(() => {
          const write = writable.write(chunk, writer).then(ignore, ignore);
          move();
          return write;
        });
      },
      close: ignore,
      error: ignore,
    });
  }

  if (signal?.aborted) abort();
  else signal?.addEventListener("abort", abort);
  if (readable.state === "errored") sourceFailed(readable.storedError);
  if (writable.state === "errored") destinationFailed(writable.storedError);
  if (readable.state === "closed") sourceClosed();
  if (writable.isClosing || writable.state === "closed") destinationFailed(new TypeError("the destination is closed"));
  reader.closed.promise.then(sourceClosed, sourceFailed);
  writer.closed.promise.then(undefined, destinationFailed);
  queueMicrotask(move);
  return promise;
}

import { capability, namespace } from "../core/calls.js";
import { openEntry } from "../core/entry.js";

const readChunk = capability("fs.task.read", {
  request: (reader, maxBytes, signal) => ({ args: { reader, maxBytes }, signal }),
  result: (_value, bytes) => bytes ?? null,
});
const closeReader = capability("fs.task.close", { request: (reader) => ({ args: { reader } }) });

function createReader(reader, signal) {
  // Another entry's reader could have the same number.
  const entryId = openEntry.id;
  let closed = false;
  let previous;

  /** One call at a time, so that reads which are not awaited still come in file order. */
  function inTurn(step) {
    const before = previous;
    previous = (async () => {
      try {
        await before;
      } catch {
        // That call's own promise carries its failure.
      }
      return closed || openEntry.id !== entryId ? null : step();
    })();
    return previous;
  }

  async function close() {
    signal?.removeEventListener("abort", release);
    await inTurn(() => {
      closed = true;
      return closeReader(reader);
    });
  }

  // An aborted reader gives its slot back, and its reads keep rejecting.
  const release = () => void inTurn(() => closeReader(reader)).catch(() => {});
  signal?.addEventListener("abort", release, { once: true });

  return { read: (maxBytes) => inTurn(() => readChunk(reader, maxBytes, signal)), close };
}

export const taskFile = namespace("fs.task", {
  stat: capability("fs.task.stat", { request: () => ({}) }),
  exists: capability("fs.task.exists", { request: () => ({}) }),
  computeHash: capability("fs.task.computeHash", { request: (algorithm) => ({ args: { algorithm } }) }),
  rename: capability("fs.task.rename", { request: (name) => ({ args: { name } }), result() {} }),
  openReader: capability("fs.task.openReader", {
    request: ({ offset, length, signal } = {}) => ({ args: { offset, length }, signal }),
    result: ({ reader }, _data, { signal }) => createReader(reader, signal),
  }),
});

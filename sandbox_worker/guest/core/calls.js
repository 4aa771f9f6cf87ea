// Capability calls: each is one `Call`, answered by one `Reply` unless it is cancelled first.

import { SETTINGS, send, take, toJson } from "./bridge.js";
import { openEntry } from "./entry.js";
import { ABORTED, BAD_ARGS, coded, describeFailure, isOutOfMemory } from "./errors.js";
import { plugin } from "./plugin.js";

const DEFAULT_CODES = {
  cancelled: ABORTED,
  requestTooLarge: BAD_ARGS,
  replyTooLarge: "host.reply_too_large",
};

let lastCallNumber = 0;

/**
 * Make an SDK method. It never throws: every failure is a rejection with a `code`.
 *
 * `request` turns the method's arguments into `{args, data?, signal?}`, with `data` from `toAttachment`.
 * `result` turns the reply's value, its attachment and that request into what the plugin gets.
 * `finishesAlone` marks a write, which its entry sees through even if nothing awaits it.
 * `quotesCode` also puts the code of a request that is too large in its message.
 */
export function capability(method, { request, result = (value) => value, codes, finishesAlone, quotesCode }) {
  const kind = { method, result, finishesAlone, quotesCode, codes: { ...DEFAULT_CODES, ...codes } };
  return (...args) => {
    const { promise, resolve, reject } = Promise.withResolvers();
    // Made now, while the plugin's line is on the stack.
    const error = new Error();
    const call = { kind, number: ++lastCallNumber, promise, resolve, reject, error, stopListening: null };
    try {
      refuseAtTopLevel(method);
      if (openEntry.refusal !== null) throw coded(ABORTED, openEntry.refusal, error);
      startCall(openEntry, call, request(...args));
    } catch (thrown) {
      if (isOutOfMemory(thrown)) rejectTooLarge(call, tooLarge(call));
      else if (typeof thrown?.code === "string") reject(thrown);
      else rejectCall(call, BAD_ARGS, `${method}: ${thrown?.message}`);
    }
    return promise;
  };
}

/** Fail the `Load`, whatever the plugin does with the error. */
export function refuseAtTopLevel(method) {
  if (openEntry.kind !== "Load") return;
  const message =
    `${method} was called while the plugin was loading: ` +
    "call it from a hook, a command or lifecycle.onActivate";
  const error = coded("plugin.lifecycle.activation_capability_violation", message);
  const failure = describeFailure(message, String(error.stack));
  openEntry.fail({ ...failure, cause: "capability_at_top_level" });
  throw error;
}

function startCall(entry, call, request) {
  const { signal } = request;
  call.request = request;
  call.argsJson = toJson(request.args ?? {});
  if (signal?.aborted) return rejectCancelled(call);
  // The entry's own signal needs no listener: aborting the entry rejects all of its calls.
  if (signal && signal !== entry.signal) {
    const cancel = () => cancelCall(entry, call);
    signal.addEventListener("abort", cancel);
    call.stopListening = () => signal.removeEventListener("abort", cancel);
  }
  if (entry.sent.size < SETTINGS.callsInFlight) transmit(entry, call);
  else entry.queued.set(call.number, call);
}

function transmit(entry, call) {
  const { kind, number, argsJson, request } = call;
  const { data } = request;
  call.argsJson = request.data = undefined;
  const problem = send("Call", entry, `,"call":${number},"method":"${kind.method}","args":${argsJson}`, data);
  if (problem) rejectTooLarge(call, `${kind.method} cannot be sent: ${problem}`);
  else entry.sent.set(number, call);
}

function transmitQueued(entry) {
  for (const call of entry.queued.values()) {
    if (entry.sent.size >= SETTINGS.callsInFlight) return;
    entry.queued.delete(call.number);
    transmit(entry, call);
  }
}

/** `size` is that of the reply's attachment, or null. */
export function deliverReply(number, size) {
  const entry = openEntry;
  const call = entry.sent.get(number);
  if (call === undefined) return;
  entry.sent.delete(number);
  try {
    const { value, refusal, dataAs } = JSON.parse(take("reply"));
    if (refusal) {
      rejectCall(call, refusal.code, refusal.message);
    } else {
      const data = size === null ? undefined : takeAttachment(size, dataAs);
      call.resolve(call.kind.result(value, data, call.request));
      call.stopListening?.();
    }
  } catch (thrown) {
    if (isOutOfMemory(thrown)) rejectCall(call, call.kind.codes.replyTooLarge, tooLarge(call, size));
    else rejectCall(call, "host.reply_not_json", `${call.kind.method} did not get JSON: ${thrown.message}`);
  }
  if (entry.queued.size) transmitQueued(entry);
}

function takeAttachment(size, form) {
  if (form === "text") return take("text");
  if (form === "json") return JSON.parse(take("text"));
  const bytes = new Uint8Array(size);
  for (let offset = 0; offset < size; offset += SETTINGS.chunkBytes) {
    bytes.subarray(offset).setFromBase64(take("base64", offset));
  }
  return bytes;
}

function cancelCall(entry, call) {
  // The entry is being aborted, and will reject this call after its abort event.
  if (entry.refusal !== null) return;
  if (entry.sent.delete(call.number)) send("CancelCall", entry, `,"call":${call.number}`);
  entry.queued.delete(call.number);
  rejectCancelled(call);
  transmitQueued(entry);
}

/** Reject every outstanding call with the entry's refusal. */
export function rejectCalls(entry) {
  const calls = [...entry.sent.values(), ...entry.queued.values()];
  entry.sent.clear();
  entry.queued.clear();
  for (const call of calls) rejectCall(call, ABORTED, entry.refusal);
}

/** The handler has returned: reject all but its writes, and say whether there was any such call. */
export function abandonCalls(entry) {
  if (entry.abandoned) return false;
  entry.abandoned = true;
  const unwanted = [...entry.queued.values(), ...entry.sent.values()].filter((call) => !call.kind.finishesAlone);
  const writing = entry.sent.size + entry.queued.size > unwanted.length;
  for (const call of unwanted) {
    entry.queued.delete(call.number);
    // Otherwise the exit, which comes next, cancels them all.
    if (entry.sent.delete(call.number) && writing) send("CancelCall", entry, `,"call":${call.number}`);
    rejectCall(call, ABORTED, entry.refusal);
  }
  transmitQueued(entry);
  return unwanted.length > 0;
}

function rejectCall(call, code, message) {
  call.reject(coded(code, message, call.error));
  call.stopListening?.();
}

function rejectTooLarge(call, message) {
  const code = call.kind.codes.requestTooLarge;
  rejectCall(call, code, call.kind.quotesCode ? `${code}: ${message}` : message);
}

function rejectCancelled(call) {
  rejectCall(call, call.kind.codes.cancelled, `${call.kind.method} was aborted`);
}

function tooLarge(call, size) {
  const data = size ? `the reply of ${size} bytes` : "the data";
  const [owner, setting] = plugin.isSandbox ? ["sandbox", "memory_mb"] : ["plugin", "requestedHeapMB"];
  return `${call.kind.method}: ${data} does not fit in the ${owner}'s heap; work in smaller pieces, or raise \`${setting}\``;
}

/** Finish a namespace whose `available` flag the supervisor decides. */
export function namespace(name, members) {
  Object.defineProperty(members, "available", {
    get: () => plugin.available.includes(name) && (openEntry.available?.includes(name) ?? true),
    enumerable: true,
  });
  return Object.freeze(members);
}

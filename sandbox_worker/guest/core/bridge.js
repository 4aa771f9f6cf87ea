// The only way out of the engine. Nothing but JSON text and base64 crosses it.

const { hostSend, hostAsk, hostTake, hostMayHaveFilled, hostSettings } = globalThis;
for (const name of ["hostSend", "hostAsk", "hostTake", "hostMayHaveFilled", "hostSettings"]) delete globalThis[name];

// The engine would hand this hook every function on the stack, the SDK's private ones included.
Object.defineProperty(Error, "prepareStackTrace", {
  value: undefined,
  writable: true,
  configurable: true,
});

export const SETTINGS = JSON.parse(hostSettings);

// An escaped backslash, so that it is skipped, or an escaped lone surrogate.
const LONE_SURROGATE = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;

/** `JSON.stringify`, with each lone surrogate as U+FFFD: UTF-8 cannot hold one. */
export function toJson(value) {
  return wellFormedJson(JSON.stringify(value));
}

export function wellFormedJson(json) {
  if (!json?.includes("\\ud")) return json;
  return json.replace(LONE_SURROGATE, (found) => (found.length === 2 ? found : "\ufffd"));
}

/** The engine keeps a long concatenation as a rope, which the binding cannot convert. */
function flat(text) {
  return String(text);
}

function allocated(text) {
  if (text === null) throw new InternalError("out of memory");
  return text;
}

/** False only if the heap has not been full in this entry. It allocates nothing. */
export function heapMayHaveFilled() {
  return hostMayHaveFilled();
}

/** A message, given its other members as JSON. */
export function compose(kind, entry, members) {
  return flat(`{"kind":"${kind}","invocationId":${entry.idJson}${members}}`);
}

/** Returns why it cannot go, or "". */
export function send(kind, entry, members, attachment = false) {
  return allocated(hostSend(compose(kind, entry, members), attachment && flat(attachment)));
}

/** Call one of the worker's synchronous services. */
export function ask(service, ...args) {
  return JSON.parse(allocated(hostAsk(service, flat(`[${args.map(toJson).join()}]`))));
}

/**
 * Ask the supervisor for data that a worker cannot read, and wait for it. Null if there is none.
 * Nothing else of the plugin's runs meanwhile.
 */
export function lookUp(table, key) {
  return ask("lookup", table, key);
}

/** Read part of the reply that is being delivered: "reply", "text" or "base64". */
export function take(part, offset = 0) {
  return allocated(hostTake(part, offset));
}

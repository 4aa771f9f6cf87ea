import { defineInterface, INTERNAL, requireArguments, toChoice, toDictionary } from "../../core/idl.js";
import { AbortSignal, requireSignal } from "../../globals/abort.js";
import { URL } from "../../globals/url.js";
import { defineBodyMembers, defineStateMembers, extractBody } from "./body.js";
import { copyHeaders, Headers, TOKEN } from "./headers.js";

// The first of each is its default.
const CHOICES = {
  cache: ["default", "no-store", "reload", "no-cache", "force-cache", "only-if-cached"],
  credentials: ["same-origin", "omit", "include"],
  duplex: ["half"],
  mode: ["cors", "no-cors", "same-origin"],
  priority: ["auto", "high", "low"],
  redirect: ["follow", "error", "manual"],
  referrerPolicy: [
    "",
    "no-referrer",
    "no-referrer-when-downgrade",
    "same-origin",
    "origin",
    "strict-origin",
    "origin-when-cross-origin",
    "strict-origin-when-cross-origin",
    "unsafe-url",
  ],
};
const DEFAULTS = {
  ...Object.fromEntries(Object.entries(CHOICES).map(([name, choices]) => [name, choices[0]])),
  method: "GET",
  referrer: "about:client",
  integrity: "",
  keepalive: false,
  destination: "",
  isReloadNavigation: false,
  isHistoryNavigation: false,
};

export let stateOfRequest;

export class Request {
  #state;
  // Made when it is first read: a long-lived signal keeps each one that follows it.
  #signal = null;

  constructor(input, init = undefined) {
    requireArguments(arguments.length, 1);
    if (input === INTERNAL) {
      this.#state = init;
      return;
    }
    const earlier = input instanceof Request ? input.#state : null;
    const state = { ...(earlier ?? { ...DEFAULTS, url: toUrl(input), body: null, signal: null }) };
    const options = toDictionary(init);
    applyOptions(state, options);
    const { headers = earlier?.headers, body = null } = options;
    state.headers = new Headers(headers);
    if ((body !== null || state.body) && ["GET", "HEAD"].includes(state.method)) {
      throw new TypeError(`a ${state.method} request cannot have a body`);
    }
    if (body === null) {
      state.body = state.body?.move() ?? null;
    } else {
      const extracted = extractBody(body);
      if (extracted.isStream && (options.duplex === undefined || state.keepalive)) {
        throw new TypeError('a stream as the body needs `duplex: "half"`, and no `keepalive`');
      }
      if (extracted.type && !state.headers.has("content-type")) state.headers.set("content-type", extracted.type);
      state.body = extracted.body;
    }
    this.#state = state;
  }

  static {
    stateOfRequest = (request) => request.#state;
  }

  get signal() {
    return (this.#signal ??= AbortSignal.any(this.#state.signal ? [this.#state.signal] : []));
  }

  clone() {
    const { body, headers } = this.#state;
    return new Request(INTERNAL, { ...this.#state, body: body?.clone() ?? null, headers: copyHeaders(headers) });
  }
}

function toUrl(input) {
  const text = `${input}`;
  const url = URL.parse(text);
  // Not the query, which may hold a credential.
  if (url === null) throw new TypeError(`${JSON.stringify(text.split("?")[0].slice(0, 200))} is not an absolute URL`);
  if (url.username || url.password) throw new TypeError("a URL may not hold credentials; send an Authorization header");
  return url.href;
}

function applyOptions(state, options) {
  for (const name in CHOICES) {
    if (options[name] !== undefined) state[name] = toChoice(options[name], CHOICES[name], `\`${name}\``);
  }
  const { integrity, keepalive, method, referrer, signal, window = null } = options;
  if (integrity !== undefined) state.integrity = `${integrity}`;
  if (keepalive !== undefined) state.keepalive = !!keepalive;
  if (method !== undefined) state.method = toMethod(`${method}`);
  if (referrer !== undefined) state.referrer = referrer === "" ? "" : new URL(referrer).href;
  if (signal !== undefined) state.signal = signal === null ? null : requireSignal(signal);
  if (window !== null) throw new TypeError("`window` can only be null");
  if (state.cache === "only-if-cached" && state.mode !== "same-origin") {
    throw new TypeError('`cache: "only-if-cached"` needs `mode: "same-origin"`');
  }
  if (state.mode === "no-cors" && !["GET", "HEAD", "POST"].includes(state.method)) {
    throw new TypeError(`\`mode: "no-cors"\` does not allow ${state.method}`);
  }
}

function toMethod(method) {
  if (!TOKEN.test(method) || /^(connect|trace|track)$/i.test(method)) {
    throw new TypeError(`the method ${JSON.stringify(method)} cannot be sent`);
  }
  return /^(delete|get|head|options|post|put)$/i.test(method) ? method.toUpperCase() : method;
}

const shown = Object.keys(DEFAULTS).filter((name) => name !== "priority");
defineStateMembers(Request, stateOfRequest, ["url", "headers", ...shown]);
defineBodyMembers(Request, stateOfRequest);
defineInterface(Request);

import { defineInterface, INTERNAL, requireArguments, toDictionary } from "../../core/idl.js";
import { URL } from "../../globals/url.js";
import { defineBodyMembers, defineStateMembers, extractBody } from "./body.js";
import { copyHeaders, freezeHeaders, Headers } from "./headers.js";

export const STATUSES_WITHOUT_BODY = [101, 103, 204, 205, 304];

const DEFAULTS = { type: "default", url: "", redirected: false, status: 200, statusText: "", body: null };

/** A response that no constructor would make, and whose headers cannot be changed. */
export function sealedResponse(state) {
  freezeHeaders(state.headers);
  return new Response(INTERNAL, { ...DEFAULTS, ...state });
}

export class Response {
  #state;

  constructor(body = null, init = undefined) {
    this.#state = body === INTERNAL ? init : toState(body === null ? null : extractBody(body), init);
  }

  static {
    const stateOf = (response) => response.#state;
    defineStateMembers(Response, stateOf, ["type", "url", "redirected", "status", "statusText", "headers"]);
    defineBodyMembers(Response, stateOf);
  }

  static error() {
    return sealedResponse({ type: "error", status: 0, headers: new Headers() });
  }

  static redirect(url, status = 302) {
    requireArguments(arguments.length, 1);
    const location = new URL(url).href;
    if (![301, 302, 303, 307, 308].includes(status & 0xffff)) throw new RangeError(`${status} is not a redirect`);
    return sealedResponse({ status: status & 0xffff, headers: new Headers({ location }) });
  }

  static json(data, init = undefined) {
    const json = JSON.stringify(data);
    if (json === undefined) throw new TypeError("the data has no JSON form");
    return new Response(INTERNAL, toState({ ...extractBody(json), type: "application/json" }, init));
  }

  get ok() {
    return this.#state.status >= 200 && this.#state.status < 300;
  }

  clone() {
    const { body, headers } = this.#state;
    return new Response(INTERNAL, { ...this.#state, body: body?.clone() ?? null, headers: copyHeaders(headers) });
  }
}

function toState(extracted, init) {
  const { headers, status = 200, statusText = "" } = toDictionary(init);
  const state = { ...DEFAULTS, headers: new Headers(headers), status: status & 0xffff, statusText: `${statusText}` };
  if (state.status < 200 || state.status > 599) throw new RangeError("`status` must be from 200 to 599");
  if (!/^[\t -~\x80-\xff]*$/.test(state.statusText)) throw new TypeError("`statusText` must be one line of Latin-1");
  if (extracted === null) return state;
  if (STATUSES_WITHOUT_BODY.includes(state.status)) throw new TypeError(`a ${status} response cannot have a body`);
  if (extracted.type && !state.headers.has("content-type")) state.headers.set("content-type", extracted.type);
  return { ...state, body: extracted.body };
}

defineInterface(Response);

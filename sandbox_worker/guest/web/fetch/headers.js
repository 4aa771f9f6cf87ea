import { defineInterface, definePairIteration, requireArguments, toPairs } from "../../core/idl.js";

export const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;

/** Refuse changes from now on, as the headers of a response from the network do. */
export let freezeHeaders;
/** A copy that is frozen if the original is. */
export let copyHeaders;

export class Headers {
  // By lower-case name, the values in order.
  #values = new Map();
  #sorted = null;
  #frozen = false;

  constructor(init = undefined) {
    if (init === undefined) return;
    for (const [name, value] of toPairs(init, "the headers", toByteString)) this.#append(name, value);
  }

  static {
    definePairIteration(Headers, (headers) => (headers.#sorted ??= headers.#pairs()));
    freezeHeaders = (headers) => void (headers.#frozen = true);
    copyHeaders = (headers) => {
      const copy = new Headers();
      for (const [key, values] of headers.#values) copy.#values.set(key, [...values]);
      copy.#frozen = headers.#frozen;
      return copy;
    };
  }

  append(name, value) {
    requireArguments(arguments.length, 2);
    this.#append(name, value);
  }

  set(name, value) {
    requireArguments(arguments.length, 2);
    const [key, text] = [toName(name), toValue(value, name)];
    this.#toChange().set(key, [text]);
  }

  delete(name) {
    requireArguments(arguments.length, 1);
    const key = toName(name);
    this.#toChange().delete(key);
  }

  get(name) {
    requireArguments(arguments.length, 1);
    const key = toName(name);
    return this.#values.has(key) ? this.#combined(key) : null;
  }

  has(name) {
    requireArguments(arguments.length, 1);
    return this.#values.has(toName(name));
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  #append(name, value) {
    const [key, text] = [toName(name), toValue(value, name)];
    const values = this.#toChange();
    if (values.has(key)) values.get(key).push(text);
    else values.set(key, [text]);
  }

  #toChange() {
    if (this.#frozen) throw new TypeError("these headers cannot be changed: copy them with `new Headers`");
    this.#sorted = null;
    return this.#values;
  }

  #combined(key) {
    return this.#values.get(key).join(key === "cookie" ? "; " : ", ");
  }

  #pairs() {
    return [...this.#values.keys()]
      .sort()
      .flatMap((key) => (key === "set-cookie" ? this.#values.get(key) : [this.#combined(key)]).map((it) => [key, it]));
  }
}

function toByteString(value) {
  const text = `${value}`;
  if (/[\u0100-\uffff]/.test(text)) throw new TypeError("a header can hold only Latin-1: percent-encode other text");
  return text;
}

function toName(name) {
  const text = `${name}`;
  if (!TOKEN.test(text)) throw new TypeError(`${JSON.stringify(text)} is not a valid header name`);
  return text.toLowerCase();
}

export function trimHttpSpace(text) {
  let end = text.length;
  while (end > 0 && "\t\n\r ".includes(text[end - 1])) end--;
  return text.slice(0, end).replace(/^[\t\n\r ]+/, "");
}

// The value may be a credential, so the error does not show it.
function toValue(value, name) {
  const text = trimHttpSpace(toByteString(value));
  if (/[\n\r]/.test(text) || text.includes("\0")) throw new TypeError(`the header ${name} holds a line break or NUL`);
  return text;
}

defineInterface(Headers);

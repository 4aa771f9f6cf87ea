// `TextEncoder` and `TextDecoder`, for UTF-8.

import { ask } from "../core/bridge.js";
import { toBase64, toBytes } from "../core/bytes.js";

const NO_BYTES = new Uint8Array(0);

export class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return Uint8Array.fromBase64(toBase64(`${text}`));
  }

  encodeInto(text, target) {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, target.length);
    // Never stop inside a character.
    while ((bytes[written] & 0xc0) === 0x80) written--;
    target.set(bytes.subarray(0, written));
    const read = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes.subarray(0, written)).length;
    return { read, written };
  }
}

export class TextDecoder {
  #fatal;
  #ignoreBOM;
  // While streaming: the start of a character that the last piece cut, and whether text has begun.
  #pending = NO_BYTES;
  #begun = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^\s*utf-?8\s*$/i.test(label)) throw new RangeError(`TextDecoder supports only UTF-8, not ${label}`);
    this.#fatal = !!fatal;
    this.#ignoreBOM = !!ignoreBOM;
  }

  get encoding() {
    return "utf-8";
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  decode(input = NO_BYTES, { stream = false } = {}) {
    const bytes = concatenated(this.#pending, toBytes(input, "the input of decode"));
    const stripsBOM = !this.#begun && !this.#ignoreBOM;
    const decoded = ask("utf8.decode", bytes.toBase64(), this.#fatal, !stream);
    this.#pending = decoded ? bytes.slice(decoded[1]) : NO_BYTES;
    if (decoded === null) throw new TypeError("the data is not valid UTF-8");
    const [text] = decoded;
    this.#begun = stream && (this.#begun || text !== "");
    return stripsBOM && text.startsWith("\ufeff") ? text.slice(1) : text;
  }
}

function concatenated(first, second) {
  if (first.length === 0) return second;
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}

// `TextEncoder` and `TextDecoder`. Both work in pieces, so that no copy of a long text fills the heap.

import { ask } from "../core/bridge.js";
import { concatenated, PIECE_BYTES, toBytes } from "../core/bytes.js";
import { defineInterface, toDictionary } from "../core/idl.js";

const NO_BYTES = new Uint8Array(0);
const ENCODING_LABELS = {
  "utf-8": /^(utf-?8|unicode-1-1-utf-8|unicode(11|20)utf8|x-unicode20utf8)$/,
  "utf-16le": /^(utf-16(le)?|unicode(feff)?|csunicode|ucs-2|iso-10646-ucs-2)$/,
  "utf-16be": /^(utf-16be|unicodefffe)$/,
  "windows-1252":
    /^(windows-1252|(x-)?cp1252|(us-)?ascii|ansi_x3\.4-1968|(csiso)?latin1|l1|(cp|ibm)819|iso(-ir-100|[-_]?8859-1|88591|_8859-1:1987))$/,
};

export function encodeUtf8(text) {
  const pieces = [];
  for (let start = 0, end; start < text.length; start = end) {
    end = start + PIECE_BYTES;
    if (text.codePointAt(end - 1) > 0xffff) end++;
    pieces.push(Uint8Array.fromBase64(ask("utf8.encode", text.slice(start, end))));
  }
  return pieces.length === 1 ? pieces[0] : concatenated(pieces);
}

export function decodeUtf8(bytes, options) {
  return new TextDecoder(undefined, options).decode(bytes);
}

export class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return encodeUtf8(`${text}`);
  }

  encodeInto(text, target) {
    if (!(target instanceof Uint8Array)) throw new TypeError("encodeInto needs a Uint8Array");
    // One more than can fit, so that a pair is not cut in two.
    const bytes = encodeUtf8(`${text}`.slice(0, target.length + 1));
    let written = Math.min(bytes.length, target.length);
    // Never stop inside a character.
    while ((bytes[written] & 0xc0) === 0x80) written--;
    if (written) target.set(bytes.subarray(0, written));
    return { read: decodeUtf8(bytes.subarray(0, written), { ignoreBOM: true }).length, written };
  }
}

export class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  // While streaming: the start of a character that the last piece cut, and whether text has begun.
  #pending = NO_BYTES;
  #begun = false;

  constructor(label = undefined, options = undefined) {
    this.#encoding = label === undefined ? "utf-8" : encodingOf(`${label}`);
    const { fatal, ignoreBOM } = toDictionary(options);
    this.#fatal = !!fatal;
    this.#ignoreBOM = !!ignoreBOM;
  }

  get encoding() {
    return this.#encoding;
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  decode(input = NO_BYTES, options = undefined) {
    const stream = !!toDictionary(options).stream;
    const bytes = toBytes(input, "the input of decode");
    const pieces = [];
    let start = 0;
    do {
      const piece = bytes.length > PIECE_BYTES ? bytes.subarray(start, start + PIECE_BYTES) : bytes;
      start += PIECE_BYTES;
      pieces.push(this.#decodePiece(piece, !stream && start >= bytes.length));
    } while (start < bytes.length);
    return pieces.length === 1 ? pieces[0] : pieces.join("");
  }

  #decodePiece(piece, final) {
    const bytes = this.#pending.length ? concatenated([this.#pending, piece]) : piece;
    const stripsBOM = !this.#begun && !this.#ignoreBOM;
    const decoded = ask("text.decode", this.#encoding, bytes.toBase64(), this.#fatal, final);
    this.#pending = decoded && !final ? new Uint8Array(bytes.subarray(decoded[1])) : NO_BYTES;
    this.#begun = !final && decoded !== null && (this.#begun || decoded[0] !== "");
    if (decoded === null) throw new TypeError(`the data is not valid ${this.#encoding.toUpperCase()}`);
    const [text] = decoded;
    return stripsBOM && text.startsWith("\ufeff") ? text.slice(1) : text;
  }
}

function encodingOf(label) {
  const plain = /^[\t\n\f\r ]*([!-~]+)[\t\n\f\r ]*$/.exec(label)?.[1].toLowerCase() ?? "";
  const encoding = Object.keys(ENCODING_LABELS).find((name) => ENCODING_LABELS[name].test(plain));
  if (!encoding) throw new RangeError(`TextDecoder supports UTF-8, UTF-16 and windows-1252, not ${label}`);
  return encoding;
}

defineInterface(TextEncoder);
defineInterface(TextDecoder);

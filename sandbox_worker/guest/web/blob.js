import { concatenated, toBytes } from "../core/bytes.js";
import {
  CLONE,
  defineInterface,
  isBufferSource,
  requireArguments,
  toChoice,
  toDictionary,
  toSequence,
  wellFormed,
} from "../core/idl.js";
import { webModule } from "../core/lazy.js";
import { decodeUtf8, encodeUtf8 } from "../globals/text.js";

/** A blob's own bytes, which must not be changed. */
export let bytesOfBlob;
/** A blob of these very bytes. */
export let blobOf;

export class Blob {
  #bytes;
  #type;

  constructor(parts = [], options = undefined) {
    const given = toSequence(parts, "the parts of a Blob", toPart);
    const { endings = "transparent" } = toDictionary(options);
    const isNative = toChoice(endings, ["transparent", "native"], "`endings`") === "native";
    const { type = "" } = toDictionary(options);
    this.#type = toType(type);
    const pieces = given.map((part) => {
      if (typeof part === "string") return encodeUtf8(isNative ? part.replace(/\r\n?/g, "\n") : part);
      return part instanceof Blob ? part.#bytes : toBytes(part);
    });
    // Only a buffer can change, so naming a large blob, as a form does, need not copy it.
    this.#bytes = given.length === 1 && !isBufferSource(given[0]) ? pieces[0] : concatenated(pieces);
  }

  static {
    bytesOfBlob = (blob) => blob.#bytes;
    blobOf = (bytes, type) => {
      const blob = new Blob([], { type });
      blob.#bytes = bytes;
      return blob;
    };
  }

  get size() {
    return this.#bytes.length;
  }

  get type() {
    return this.#type;
  }

  slice(start = 0, end = this.#bytes.length, type = "") {
    return blobOf(this.#bytes.subarray(toOffset(start), toOffset(end)), type);
  }

  stream() {
    return webModule("streams/readable.js").streamOfBytes(this.#bytes);
  }

  async text() {
    return decodeUtf8(this.#bytes);
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  [CLONE]() {
    return blobOf(this.#bytes, this.#type);
  }
}

export class File extends Blob {
  #name;
  #lastModified;

  constructor(parts, name, options = undefined) {
    requireArguments(arguments.length, 2);
    super(parts ?? null, options);
    this.#name = wellFormed(name);
    const { lastModified = Date.now() } = toDictionary(options);
    this.#lastModified = Math.trunc(+lastModified) || 0;
  }

  get name() {
    return this.#name;
  }

  get lastModified() {
    return this.#lastModified;
  }

  [CLONE]() {
    return new File([this], this.#name, this);
  }
}

function toPart(part) {
  return part instanceof Blob || isBufferSource(part) ? part : `${part}`;
}

function toType(type) {
  const text = `${type}`;
  return /^[ -~]*$/.test(text) ? text.toLowerCase() : "";
}

/** A half rounds to the even side. */
function toOffset(value) {
  const rounded = Math.round(+value);
  return rounded - value === 0.5 && rounded % 2 ? rounded - 1 : rounded;
}

defineInterface(Blob);
defineInterface(File);

// The transforms that come with the platform: text to bytes and back, and zlib's three formats.

import { ask } from "../../core/bridge.js";
import { PIECE_BYTES, toBytes } from "../../core/bytes.js";
import { defineInterface, isBufferSource, toChoice } from "../../core/idl.js";
import { encodeUtf8, TextDecoder } from "../../globals/text.js";
import { readSpool, writeSpool } from "../spool.js";
import { TransformStream } from "./transform.js";

const STREAMS = new WeakMap();
// The worker holds each codec's state outside the heap, and must hear when a stream is dropped.
const ABANDONED = new FinalizationRegistry((codec) => ask("zlib.close", codec));

function toChunk(chunk) {
  if (!isBufferSource(chunk)) throw new TypeError("each chunk must be an ArrayBuffer or a view of one");
  return toBytes(chunk);
}

export class TextEncoderStream {
  constructor() {
    // The first half of a pair that the last chunk cut.
    let held = "";
    const emit = (text, controller) => void (text && controller.enqueue(encodeUtf8(text)));
    function transform(chunk, controller) {
      const text = `${held}${chunk}`;
      held = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
      emit(held ? text.slice(0, -1) : text, controller);
    }
    STREAMS.set(this, new TransformStream({ transform, flush: (controller) => emit(held, controller) }));
  }

  get encoding() {
    return "utf-8";
  }
}

export class TextDecoderStream {
  #decoder;

  constructor(label = undefined, options = undefined) {
    const decoder = (this.#decoder = new TextDecoder(label, options));
    const emit = (text, controller) => void (text && controller.enqueue(text));
    const transformer = {
      transform: (chunk, controller) => emit(decoder.decode(toChunk(chunk), { stream: true }), controller),
      flush: (controller) => emit(decoder.decode(), controller),
    };
    STREAMS.set(this, new TransformStream(transformer));
  }

  get encoding() {
    return this.#decoder.encoding;
  }

  get fatal() {
    return this.#decoder.fatal;
  }

  get ignoreBOM() {
    return this.#decoder.ignoreBOM;
  }
}

function zlibStream(format, compresses) {
  const codec = ask("zlib.open", toChoice(format, ["gzip", "deflate", "deflate-raw"], "the format"), compresses);
  function run(bytes, final, controller) {
    writeSpool(bytes);
    for (let more = true, fed = false; more; fed = true) {
      const step = ask("zlib.run", codec, !fed, final);
      if (typeof step === "string") throw new TypeError(`the data is not valid ${format}: ${step}`);
      if (step[0]) controller.enqueue(readSpool(step[0]));
      more = step[1];
    }
  }
  const transformer = {
    transform(chunk, controller) {
      const bytes = toChunk(chunk);
      // In pieces, because at each step zlib copies all the input that it has yet to use.
      for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
        run(bytes.subarray(start, start + PIECE_BYTES), false, controller);
      }
    },
    flush: (controller) => run(new Uint8Array(0), true, controller),
  };
  ABANDONED.register(transformer, codec);
  return new TransformStream(transformer);
}

export class CompressionStream {
  constructor(format) {
    STREAMS.set(this, zlibStream(format, true));
  }
}

export class DecompressionStream {
  constructor(format) {
    STREAMS.set(this, zlibStream(format, false));
  }
}

const SIDES = {
  get readable() {
    return STREAMS.get(this).readable;
  },
  get writable() {
    return STREAMS.get(this).writable;
  },
};

for (const Class of [TextEncoderStream, TextDecoderStream, CompressionStream, DecompressionStream]) {
  Object.defineProperties(Class.prototype, Object.getOwnPropertyDescriptors(SIDES));
  defineInterface(Class);
}

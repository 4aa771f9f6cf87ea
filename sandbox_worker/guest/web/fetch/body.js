// The body of a request or a response. It is plain bytes until someone asks for its stream.

import { concatenated, toBytes } from "../../core/bytes.js";
import { isBufferSource, isObject } from "../../core/idl.js";
import { webModule } from "../../core/lazy.js";
import { URLSearchParams } from "../../globals/search_params.js";
import { decodeUtf8, encodeUtf8 } from "../../globals/text.js";
import { Blob, blobOf, bytesOfBlob } from "../blob.js";
import { FormData } from "./form_data.js";

const streams = () => webModule("streams/readable.js");
const forms = () => webModule("fetch/multipart.js");
const mimes = () => webModule("fetch/mime.js");

export class Body {
  #bytes;
  #stream;
  // Whether something else holds the same bytes.
  #shared;
  #taken = false;
  /** Throws if the bytes may no longer be read. */
  check = () => {};

  constructor({ bytes = null, stream = null, shared = false }) {
    this.#bytes = bytes;
    this.#stream = stream;
    this.#shared = shared;
  }

  get stream() {
    if (this.#stream === null) {
      this.#stream = streams().streamOfBytes(this.#bytes ?? new Uint8Array(0), this.check);
      this.#bytes = null;
      if (this.#taken)
        this.#stream
          .getReader()
          .read()
          .catch(() => {});
    }
    return this.#stream;
  }

  get used() {
    return this.#stream ? streams().isDisturbed(this.#stream) : this.#taken;
  }

  requireUnused() {
    if (this.used || this.#stream?.locked) throw new TypeError("the body has already been read: clone it first");
  }

  /** A promise of bytes that nothing else holds, unless they are only to be looked at. */
  async read(toLookAt = false) {
    this.requireUnused();
    if (this.#stream) return concatenated(await streams().readAllBytes(this.#stream, this.check));
    this.check();
    const bytes = this.#take();
    return this.#shared && !toLookAt ? bytes.slice() : bytes;
  }

  cancel(reason) {
    if (this.#stream) streams().cancelStream(this.#stream, reason);
    else this.#take();
  }

  clone() {
    this.requireUnused();
    let copy;
    if (this.#stream) {
      const [kept, stream] = streams().teeStream(this.#stream, true);
      this.#stream = kept;
      copy = new Body({ stream });
    } else {
      copy = new Body({ bytes: this.#bytes, shared: (this.#shared = true) });
    }
    copy.check = this.check;
    return copy;
  }

  /** Hand it to a new request, which leaves this one used. */
  move() {
    this.requireUnused();
    if (this.#stream) return new Body({ stream: streams().takeOver(this.#stream) });
    return new Body({ bytes: this.#take(), shared: this.#shared });
  }

  #take() {
    const bytes = this.#bytes;
    this.#bytes = null;
    this.#taken = true;
    return bytes;
  }
}

/** `{body, type, isStream}` from anything that may be given as a body. */
export function extractBody(init) {
  const of = (bytes, type = null, shared = false) => ({ body: new Body({ bytes, shared }), type });
  if (isBufferSource(init)) return of(new Uint8Array(toBytes(init)));
  if (init instanceof Blob) return of(bytesOfBlob(init), init.type || null, true);
  if (init instanceof URLSearchParams) {
    return of(encodeUtf8(`${init}`), "application/x-www-form-urlencoded;charset=UTF-8");
  }
  if (init instanceof FormData) {
    const { bytes, type } = forms().encodeMultipart(init);
    return of(bytes, type);
  }
  if (isObject(init) && Symbol.asyncIterator in init) {
    const { ReadableStream } = streams();
    const body = new Body({ stream: init instanceof ReadableStream ? init : ReadableStream.from(init) });
    body.requireUnused();
    return { body, type: null, isStream: true };
  }
  return of(encodeUtf8(`${init}`), "text/plain;charset=UTF-8");
}

/** Add `body`, `text()` and the rest to a class whose instances have `{body, headers}` as their state. */
export function defineBodyMembers(Class, stateOf) {
  const read = async (owner, toLookAt) => stateOf(owner).body?.read(toLookAt) ?? new Uint8Array(0);
  const members = {
    get body() {
      return stateOf(this).body?.stream ?? null;
    },
    get bodyUsed() {
      return stateOf(this).body?.used ?? false;
    },
    async bytes() {
      return await read(this);
    },
    async arrayBuffer() {
      return (await read(this)).buffer;
    },
    async text() {
      return decodeUtf8(await read(this, true));
    },
    async json() {
      return JSON.parse(decodeUtf8(await read(this, true)));
    },
    async blob() {
      const bytes = await read(this, true);
      const mime = mimes().mimeOf(stateOf(this).headers);
      return blobOf(bytes, mime ? mimes().mimeText(mime) : "");
    },
    async formData() {
      return forms().decodeForm(await read(this, true), mimes().mimeOf(stateOf(this).headers));
    },
  };
  Object.defineProperties(Class.prototype, Object.getOwnPropertyDescriptors(members));
}

/** Add a read-only property for each of these members of an instance's state. */
export function defineStateMembers(Class, stateOf, names) {
  for (const name of names) {
    Object.defineProperty(Class.prototype, name, {
      get() {
        return stateOf(this)[name];
      },
      configurable: true,
    });
  }
}

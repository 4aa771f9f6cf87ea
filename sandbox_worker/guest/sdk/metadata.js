// `ctx.metadata`: a snapshot that writes change at once, and that the supervisor sees only on exit.

import { SETTINGS, toJson, wellFormedJson } from "../core/bridge.js";
import { coded, isOutOfMemory, OUTPUT_INVALID } from "../core/errors.js";
import { exactJson } from "../core/exact.js";

/** Catches what is plainly wrong where the plugin can see it. The supervisor checks the rest. */
export function effectJson(value, name, maxBytes, encode = toJson) {
  let json;
  try {
    json = encode(value);
  } catch (thrown) {
    if (isOutOfMemory(thrown)) throw thrown;
    throw coded(OUTPUT_INVALID, `${name} is not JSON: ${thrown?.message}`);
  }
  if (json === undefined) throw coded(OUTPUT_INVALID, `${name} is ${typeof value}, which is not JSON`);
  if (json.length > maxBytes) throw coded(OUTPUT_INVALID, `${name} is larger than ${maxBytes} bytes`);
  return json;
}

function metadataJson(value) {
  const json = exactJson(value);
  if (wellFormedJson(json) !== json) throw new TypeError("it holds half of a surrogate pair");
  return json;
}

export class Metadata {
  #snapshot;
  // Key to its new value as JSON, or to null once deleted. Most hooks never need it.
  #staged = null;

  constructor(snapshot) {
    this.#snapshot = snapshot;
  }

  readable() {
    return {
      get: (key) => this.#get(key),
      has: (key) => this.#has(key),
      keys: () => this.#keys(),
      getAll: () => Object.fromEntries(this.#keys().map((key) => [key, this.#get(key)])),
    };
  }

  writable(beforeWrite) {
    const methods = this.readable();
    methods.set = (key, value) => {
      beforeWrite();
      const json = effectJson(value, `metadata.${key}`, SETTINGS.metadataValueBytes, metadataJson);
      this.#stage(key, json);
    };
    methods.delete = (key) => {
      beforeWrite();
      // Removing a key that only this hook added leaves nothing to report.
      if (Object.hasOwn(this.#snapshot, key) || !this.#staged?.delete(key)) this.#stage(key, null);
    };
    return methods;
  }

  /** One for each key that was written, as JSON joined by commas. */
  operations() {
    if (this.#staged === null) return "";
    const operations = [];
    for (const [key, json] of this.#staged) {
      const action = json === null ? `"op":"delete"` : `"op":"set","value":${json}`;
      operations.push(`{${action},"key":${toJson(key)}}`);
    }
    return operations.join();
  }

  #stage(key, json) {
    if (typeof key !== "string" || key === "" || key.length > SETTINGS.metadataKeyBytes) {
      const limit = SETTINGS.metadataKeyBytes;
      throw coded(OUTPUT_INVALID, `a metadata key must be a string of 1 to ${limit} bytes`);
    }
    if (!key.isWellFormed()) throw coded(OUTPUT_INVALID, "a metadata key holds half of a surrogate pair");
    (this.#staged ??= new Map()).set(key, json);
  }

  #has(key) {
    const staged = this.#staged?.get(key);
    return staged === undefined ? Object.hasOwn(this.#snapshot, key) : staged !== null;
  }

  #get(key) {
    if (!this.#has(key)) return undefined;
    return JSON.parse(this.#staged?.get(key) ?? JSON.stringify(this.#snapshot[key]));
  }

  #keys() {
    const keys = new Set([...Object.keys(this.#snapshot), ...(this.#staged?.keys() ?? [])]);
    return [...keys].filter((key) => this.#has(key));
  }
}

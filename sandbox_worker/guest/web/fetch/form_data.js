import { defineInterface, definePairIteration, requireArguments, wellFormed } from "../../core/idl.js";
import { Blob, File } from "../blob.js";

export class FormData {
  #entries = [];

  constructor(form = undefined) {
    if (form !== undefined) throw new TypeError("FormData takes no argument: there are no HTML forms here");
  }

  static {
    definePairIteration(FormData, (form) => form.#entries);
  }

  append(name, value, filename = undefined) {
    requireArguments(arguments.length, 2);
    this.#entries.push(toEntry(name, value, filename));
  }

  set(name, value, filename = undefined) {
    requireArguments(arguments.length, 2);
    const entry = toEntry(name, value, filename);
    const first = this.#entries.findIndex(named(entry[0]));
    this.delete(entry[0]);
    this.#entries.splice(first < 0 ? this.#entries.length : first, 0, entry);
  }

  delete(name) {
    requireArguments(arguments.length, 1);
    const matches = named(name);
    this.#entries = this.#entries.filter((entry) => !matches(entry));
  }

  get(name) {
    requireArguments(arguments.length, 1);
    return this.#entries.find(named(name))?.[1] ?? null;
  }

  getAll(name) {
    requireArguments(arguments.length, 1);
    return this.#entries.filter(named(name)).map((entry) => entry[1]);
  }

  has(name) {
    requireArguments(arguments.length, 1);
    return this.#entries.some(named(name));
  }
}

function named(name) {
  const wanted = wellFormed(name);
  return (entry) => entry[0] === wanted;
}

function toEntry(name, value, filename) {
  if (!(value instanceof Blob)) {
    if (filename !== undefined) throw new TypeError("only a Blob can be given a filename");
    return [wellFormed(name), wellFormed(value)];
  }
  const isWhole = value instanceof File && filename === undefined;
  return [wellFormed(name), isWhole ? value : new File([value], filename === undefined ? "blob" : filename, value)];
}

defineInterface(FormData);

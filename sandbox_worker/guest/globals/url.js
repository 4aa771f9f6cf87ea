// `URL`, parsed by the same library that the supervisor uses, so the two never disagree.

import { ask } from "../core/bridge.js";
import { defineInterface } from "../core/idl.js";
import { linkParams } from "./search_params.js";

const SETTABLE_FIELDS = "protocol username password host hostname port pathname search hash".split(" ");

function parseUrl(url, base) {
  return ask("url.parse", `${url}`, base === undefined ? null : `${base}`);
}

export class URL {
  #href;
  // Each field is fetched when it is first read: most callers want one or two.
  #fields = new Map();
  #params = null;

  constructor(url, base) {
    this.#replace(parseUrl(url, base), url);
  }

  static canParse(url, base) {
    return parseUrl(url, base) !== null;
  }

  static parse(url, base) {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  static {
    for (const field of SETTABLE_FIELDS) {
      Object.defineProperty(URL.prototype, field, {
        get() {
          return this.#field(field);
        },
        set(value) {
          this.#replace(ask("url.set", this.href, field, `${value}`));
        },
        configurable: true,
      });
    }
  }

  get href() {
    // Edits to `searchParams` are written back only now, so that many of them cost one parse.
    const query = this.#params?.takeEdits();
    if (query !== undefined) {
      this.#href = ask("url.set", this.#href, "search", query);
      this.#fields.clear();
    }
    return this.#href;
  }

  set href(url) {
    this.#replace(parseUrl(url), url);
  }

  get origin() {
    return this.#field("origin");
  }

  get searchParams() {
    this.#params ??= linkParams(this.search);
    return this.#params.params;
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }

  #field(field) {
    const { href } = this;
    if (!this.#fields.has(field)) this.#fields.set(field, ask("url.get", href, field));
    return this.#fields.get(field);
  }

  #replace(href, input) {
    if (href === null) {
      throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${input}` });
    }
    this.#href = href;
    this.#fields.clear();
    this.#params?.reload(ask("url.get", href, "search"));
  }
}

defineInterface(URL);

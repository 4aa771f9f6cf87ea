import { ask } from "../core/bridge.js";
import { defineInterface, definePairIteration, isObject, toPairs, wellFormed } from "../core/idl.js";

/** The `searchParams` of a URL, with what that URL needs to keep the two in step. */
export let linkParams;

function parseQuery(query) {
  const text = query.startsWith("?") ? query.slice(1) : query;
  return text === "" ? [] : ask("query.parse", text);
}

function formEncode(text) {
  return encodeURIComponent(text).replace(/%20|[!'()~]/g, (found) =>
    found === "%20" ? "+" : `%${found.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

export class URLSearchParams {
  #pairs;
  #edited = false;

  constructor(init = "") {
    this.#pairs = isObject(init) ? toPairs(init, "the search parameters", wellFormed) : parseQuery(`${init ?? ""}`);
  }

  static {
    definePairIteration(URLSearchParams, (params) => params.#pairs);
    linkParams = (search) => {
      const params = new URLSearchParams(search);
      return {
        params,
        /** The query, if it was edited since the last call. */
        takeEdits() {
          if (!params.#edited) return undefined;
          params.#edited = false;
          return params.toString();
        },
        reload(query) {
          params.#pairs = parseQuery(query);
          params.#edited = false;
        },
      };
    };
  }

  get size() {
    return this.#pairs.length;
  }

  append(name, value) {
    this.#pairs.push([wellFormed(name), wellFormed(value)]);
    this.#edited = true;
  }

  delete(name, value) {
    const matches = pairMatcher(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#edited = true;
  }

  get(name) {
    return this.#pairs.find(pairMatcher(name))?.[1] ?? null;
  }

  getAll(name) {
    return this.#pairs.filter(pairMatcher(name)).map((pair) => pair[1]);
  }

  has(name, value) {
    return this.#pairs.some(pairMatcher(name, value));
  }

  set(name, value) {
    const first = this.#pairs.findIndex(pairMatcher(name));
    this.delete(name);
    this.#pairs.splice(first < 0 ? this.size : first, 0, [wellFormed(name), wellFormed(value)]);
  }

  sort() {
    this.#pairs.sort(([first], [second]) => (first < second ? -1 : Number(first > second)));
    this.#edited = true;
  }

  toString() {
    return this.#pairs.map((pair) => pair.map(formEncode).join("=")).join("&");
  }
}

function pairMatcher(name, value) {
  const wantedName = wellFormed(name);
  const wantedValue = value === undefined ? undefined : wellFormed(value);
  return (pair) => pair[0] === wantedName && (wantedValue === undefined || pair[1] === wantedValue);
}

defineInterface(URLSearchParams);

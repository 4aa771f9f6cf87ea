// `Intl.Locale`: a language tag, taken apart.

import { defineInterface, isObject } from "../../core/idl.js";
import { choice, data, IS_LOCALE, parseTag, toOptions } from "./locale.js";

const KEYS = {
  calendar: "ca",
  caseFirst: "kf",
  collation: "co",
  hourCycle: "hc",
  numberingSystem: "nu",
  numeric: "kn",
};

export class Locale {
  #parts;

  constructor(tag, given = undefined) {
    if (typeof tag !== "string" && !isObject(tag)) throw new TypeError("a locale must be a string");
    const [parts, options] = [parseTag(`${tag}`), toOptions(given)];
    const base = ["language", "script", "region"].map((name) => options[name] ?? parts[name]).filter((part) => part);
    choice(options, "hourCycle", ["h11", "h12", "h23", "h24"]);
    choice(options, "caseFirst", ["upper", "lower", "false"]);
    const keywords = { ...parts.keywords };
    for (const [name, key] of Object.entries(KEYS)) if (options[name] !== undefined) keywords[key] = `${options[name]}`;
    const pairs = Object.keys(keywords)
      .sort()
      .map((key) => (keywords[key] === "true" ? `-${key}` : `-${key}-${keywords[key]}`));
    const others = parts.tag
      .slice(parts.base.length + parts.variants.length)
      .replace(/^((?:(?!-x-).)*?)-u(?:-\w{2,8})+/, "$1");
    this.#parts = parseTag(base.join("-") + parts.variants + (pairs.length ? `-u${pairs.join("")}` : "") + others);
  }

  static {
    const readers = {
      language: (parts) => parts.language,
      script: (parts) => parts.script,
      region: (parts) => parts.region,
      baseName: (parts) => parts.base + parts.variants,
      ...Object.fromEntries(Object.entries(KEYS).map(([name, key]) => [name, (parts) => parts.keywords[key]])),
      numeric: (parts) => parts.keywords.kn === "true",
    };
    for (const [name, read] of Object.entries(readers)) {
      Object.defineProperty(Locale.prototype, name, {
        get() {
          return read(this.#parts);
        },
        configurable: true,
      });
    }
  }

  get [IS_LOCALE]() {
    return true;
  }

  maximize() {
    return this.#withBase(likely(this.#parts.base));
  }

  minimize() {
    const { language, script, region, base } = parseTag(likely(this.#parts.base));
    const shorter = [language, `${language}-${region}`, `${language}-${script}`];
    return this.#withBase(shorter.find((each) => likely(each) === base) ?? base);
  }

  getWeekInfo() {
    const week = data("week", likely(this.#parts.base));
    return { ...week, weekend: [...week.weekend] };
  }

  toString() {
    return this.#parts.tag;
  }

  #withBase(base) {
    return new Locale(base + this.#parts.tag.slice(this.#parts.base.length));
  }
}

function likely(base) {
  return data("likely", base);
}

defineInterface(Locale);
Object.defineProperty(Locale.prototype, Symbol.toStringTag, { value: "Intl.Locale" });

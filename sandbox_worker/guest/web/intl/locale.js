// What every formatter starts with: language tags, the choice of a locale, options, and its data.

import { lookUp } from "../../core/bridge.js";
import { defineInterface, isObject, toChoice } from "../../core/idl.js";
import { plugin } from "../../core/plugin.js";

const TAG =
  /^([a-z]{2,3}|[a-z]{5,8})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?((?:-(?:[a-z\d]{5,8}|\d[a-z\d]{3}))*)((?:-[a-wyz\d](?:-[a-z\d]{2,8})+)*(?:-x(?:-[a-z\d]{1,8})+)?)$/;
const RETIRED_LANGUAGES = { in: "id", iw: "he", ji: "yi", mo: "ro", tl: "fil" };
const FALLBACK_LOCALE = "en-US";
const LONGEST_TAG = 255;
const CACHED = 256;

// The code point of each one's zero. The other digits follow it.
const ZEROS = {
  adlm: 0x1e950,
  arab: 0x660,
  arabext: 0x6f0,
  beng: 0x9e6,
  cakm: 0x11136,
  deva: 0x966,
  fullwide: 0xff10,
  gujr: 0xae6,
  guru: 0xa66,
  khmr: 0x17e0,
  knda: 0xce6,
  laoo: 0xed0,
  latn: 0x30,
  mlym: 0xd66,
  mymr: 0x1040,
  nkoo: 0x7c0,
  olck: 0x1c50,
  orya: 0xb66,
  tamldec: 0xbe6,
  telu: 0xc66,
  thai: 0xe50,
  tibt: 0xf20,
};
// The second counts as the first does, and is shown alike.
export const CALENDARS = ["gregory", "iso8601"];
export const NUMBERING_SYSTEMS = Object.keys(ZEROS);

export function unsupported(what) {
  return new RangeError(`${what} is not supported here`);
}

/** `make`, remembering its latest results by their one text argument. */
export function cached(make) {
  const results = new Map();
  return (key) => {
    let result = results.get(key);
    if (result === undefined) {
      if (results.size >= CACHED) results.clear();
      results.set(key, (result = make(key)));
    }
    return result;
  };
}

const entries = cached((path) => lookUp(...path.split("\n")));

/** An entry of one of the supervisor's tables. */
export function data(table, ...keys) {
  return entries(`${table}\n${keys.join(" ")}`);
}

export const parseTag = cached((text) => {
  const match = text.length <= LONGEST_TAG && /^[\w-]+$/.test(text) && TAG.exec(text.toLowerCase());
  if (!match) throw new RangeError(`${JSON.stringify(text.slice(0, 64))} is not a language tag such as "en-US"`);
  const [, given, lowerScript, lowerRegion, variants, extensions] = match;
  const language = RETIRED_LANGUAGES[given] ?? given;
  const script = lowerScript && lowerScript[0].toUpperCase() + lowerScript.slice(1);
  const region = lowerRegion?.toUpperCase();
  const base = [language, script, region].filter((part) => part).join("-");
  const unicode = /-u((?:-[a-z\d]{2,8})+)/.exec(extensions.split("-x-")[0])?.[1] ?? "";
  const pairs = [...unicode.matchAll(/-([a-z\d]{2})(?![a-z\d])((?:-[a-z\d]{3,8})*)/g)].reverse();
  const keywords = Object.fromEntries(pairs.map(([, key, value]) => [key, value.slice(1) || "true"]));
  return { language, script, region, base, variants, keywords, tag: base + variants + extensions };
});

/** By this, an `Intl.Locale` is told from a list. */
export const IS_LOCALE = Symbol("locale");

export function canonicalLocales(locales) {
  if (locales === undefined) return [];
  const list = typeof locales === "string" || locales[IS_LOCALE] ? [locales] : Array.from(Object(locales));
  const tags = list.map((each) => {
    if (typeof each !== "string" && !isObject(each)) throw new TypeError("a locale must be a string");
    return parseTag(`${each}`).tag;
  });
  return [...new Set(tags)];
}

function found(tag) {
  const { base, keywords, language } = parseTag(tag);
  const locale = data("locale", base);
  return locale && { ...locale, keywords, language };
}

/** The host's own, as `{tag, name, language, keywords, numberingSystem, calendar}`. */
function defaultLocale() {
  const tag = plugin.locale.language;
  return { ...((TAG.test(tag.toLowerCase()) && found(tag)) || found(FALLBACK_LOCALE)), isDefault: true };
}

export function resolveLocale(locales) {
  for (const tag of canonicalLocales(locales)) {
    const locale = found(tag);
    if (locale) return locale;
  }
  return defaultLocale();
}

export function toOptions(options) {
  if (options === null) throw new TypeError("the options must be an object");
  const given = Object(options);
  choice(given, "localeMatcher", ["lookup", "best fit"]);
  return given;
}

export function choice(options, name, choices, fallback = undefined) {
  const value = options[name];
  return value === undefined ? fallback : toChoice(value, choices, `\`${name}\``, RangeError);
}

export function integer(options, name, least, most, fallback = undefined) {
  const value = options[name];
  if (value === undefined) return fallback;
  if (!(+value >= least && +value <= most)) throw new RangeError(`\`${name}\` must be from ${least} to ${most}`);
  return Math.floor(value);
}

/** The locale's tag, with those of its keywords that took effect. */
export function resolvedTag({ tag, keywords }, used) {
  const kept = Object.keys(used).filter((key) => keywords[key] !== undefined && keywords[key] === `${used[key]}`);
  const written = kept.sort().map((key) => (keywords[key] === "true" ? key : `${key}-${keywords[key]}`));
  return kept.length ? `${tag}-u-${written.join("-")}` : tag;
}

export function numberingSystemOf(locale, options) {
  const asked = options.numberingSystem ?? locale.keywords.nu ?? locale.numberingSystem;
  const system = `${asked}`.toLowerCase();
  if (!NUMBERING_SYSTEMS.includes(system)) throw unsupported(`the numbering system ${system}`);
  return system;
}

export function inDigits(text, system) {
  return system === "latn" ? text : text.replace(/\d/g, (digit) => String.fromCodePoint(ZEROS[system] + +digit));
}

export function withoutUndefined(object) {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));
}

export function literal(value) {
  return { type: "literal", value };
}

/** Without empty parts, and with neighbouring literals as one. */
export function tidy(parts) {
  const kept = [];
  for (const part of parts) {
    if (part.type === "literal" && kept.at(-1)?.type === "literal") kept.push(literal(kept.pop().value + part.value));
    else if (part.value !== "") kept.push(part);
  }
  return kept;
}

export function joined(parts) {
  return parts.map((part) => part.value).join("");
}

/** The parts of a pattern such as "{0} and {1}", where `toParts` makes those of its own text. */
export function fill(pattern, values, toParts = (text) => [literal(text)]) {
  return pattern.split(/\{(\d)\}/).flatMap((piece, index) => (index % 2 ? values[piece] : toParts(piece)));
}

/** Finish a formatter's class. Some may also be called without `new`, and some serve fewer locales. */
export function defineService(Class, { callable = false, serves = () => true } = {}) {
  defineInterface(Class);
  Object.defineProperty(Class.prototype, Symbol.toStringTag, { value: `Intl.${Class.name}` });
  Class.supportedLocalesOf = (locales) => canonicalLocales(locales).filter((tag) => found(tag) && serves(found(tag)));
  if (!callable) return Class;
  const Callable = new Proxy(Class, { apply: (_target, _this, args) => new Class(...args) });
  Object.defineProperty(Class.prototype, "constructor", { value: Callable });
  return Callable;
}

/** `make`, remembering the formatters that it made from plain arguments, as `toLocaleString` repeats them. */
export function reusing(make) {
  const made = cached((key) => {
    const [, locales, ...options] = JSON.parse(key);
    return make(locales ?? undefined, Object.fromEntries(options));
  });
  const isPlain = (value) => ["string", "boolean"].includes(typeof value) || Number.isFinite(value);
  return (locales, options = {}) => {
    const isLiteral = isObject(options) && Object.getPrototypeOf(options) === Object.prototype;
    const members = isLiteral ? Object.entries(options).filter(([, value]) => value !== undefined) : null;
    const canKey =
      members?.every(([, value]) => isPlain(value)) && (locales === undefined || typeof locales === "string");
    return canKey ? made(JSON.stringify([plugin.locale.language, locales, ...members])) : make(locales, options);
  };
}

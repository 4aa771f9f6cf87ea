// The `Intl` object. Each formatter is compiled when it is first read.

import { toChoice } from "../../core/idl.js";
import { defineGlobal, defineLazily } from "../../core/lazy.js";
import { CALENDARS, canonicalLocales, data, NUMBERING_SYSTEMS } from "./locale.js";

const CLASSES = {
  Collator: "intl/collation.js",
  DateTimeFormat: "intl/dates.js",
  ListFormat: "intl/phrases.js",
  Locale: "intl/language_tag.js",
  NumberFormat: "intl/numbers.js",
  PluralRules: "intl/plurals.js",
  RelativeTimeFormat: "intl/phrases.js",
};
const VALUES = {
  calendar: () => CALENDARS,
  collation: () => [],
  currency: () => data("values", "currency"),
  numberingSystem: () => NUMBERING_SYSTEMS,
  timeZone: () => data("values", "timeZone"),
  unit: () => data("values", "unit"),
};

export const Intl = Object.defineProperty({}, Symbol.toStringTag, { value: "Intl", configurable: true });

for (const [name, path] of Object.entries(CLASSES)) defineLazily(Intl, name, path);
defineGlobal("getCanonicalLocales", canonicalLocales, Intl);
defineGlobal(
  "supportedValuesOf",
  (key) => [...VALUES[toChoice(key, Object.keys(VALUES), "the key", RangeError)]()],
  Intl,
);

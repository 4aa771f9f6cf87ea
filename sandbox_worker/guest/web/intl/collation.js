// `Intl.Collator`: letters first, then accents, then case, as in the Unicode Collation Algorithm.
//
// It knows the order of the Latin, Greek and Cyrillic alphabets. Other scripts follow them, by code point.

import { cached, choice, defineService, resolvedTag, resolveLocale, toOptions, unsupported } from "./locale.js";

const PUNCTUATION = "\t\n\v\f\r _-‐‒–—,;:!¡?¿.·'‘’‚‹›\"“”„«»()[]{}§¶@*/\\&#%‰†‡•";
const SYMBOLS = "`´¨^¯°©®+±÷×<=>¬|¦~¤¢$£¥€";
const LATIN = "abcdeəfghiıjklmnŋopqrstuvwxyzþ";
const GREEK = "αβγδεζηθικλμνξοπρστυφχψω";
const CYRILLIC = "абвгдђеєжзѕиійјклљмнњопрстћуфхцчџшщъыьэюя";
// Acute, grave, breve, circumflex, caron, ring, diaeresis, double acute, tilde, dot, stroke, cedilla, ogonek, macron.
const ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304";
// Letters that Unicode does not take apart, but that sort as if it did.
const SPELT = {
  æ: "a\u0361e",
  œ: "o\u0361e",
  ß: "s\u0361s",
  ø: "o\u0338",
  ł: "l\u0335",
  đ: "d\u0335",
  ð: "d\u0361",
  ħ: "h\u0335",
  ς: "σ",
  ґ: "г\u0361",
};

const NORDIC = "z<æ=ä<ø=ö<å";
// A language's own letters: after `<` comes the next in its alphabet, and after `=` a variant of the last.
const ALPHABETS = {
  cs: "c<č h<ch r<ř s<š z<ž",
  da: `y=ü ${NORDIC}=aa`,
  es: "n<ñ",
  fi: "y=ü z<å<ä=æ<ö=ø",
  nb: `y=ü ${NORDIC}=aa`,
  nn: `y=ü ${NORDIC}=aa`,
  no: `y=ü ${NORDIC}=aa`,
  pl: "a<ą c<ć e<ę l<ł n<ń o<ó s<ś z<ź<ż",
  ro: "a<ă<â i<î s<ș=ş t<ț=ţ",
  sk: "a<ä c<č h<ch o<ô r<ř s<š z<ž",
  sv: "y=ü z<å<ä=æ<ö=ø",
  tr: "c<ç g<ğ h<ı o<ö s<ş u<ü",
  uk: "г<ґ і<ї",
};
const FIRST_SCRIPTS = { bg: CYRILLIC, el: GREEK, ru: CYRILLIC, uk: CYRILLIC };
// Languages whose order is the common one.
const UNTAILORED = "af ca de en eu fr ga id it lb ms nl pt sw xh zu".split(" ");
const CASE_ORDERS = ["upper", "lower", "false"];
// The keys that are kept take about 4 MB of the heap, at two bytes a unit.
const KEPT_UNITS = 2_000_000;
const KEY_OVERHEAD = 48;

// A key is text that sorts by code unit. Each weight in it is two units, neither of them the separator.
const SEPARATOR = "\0";
const weight = (number, rank = 0) => String.fromCharCode((number >> 8) + 1, ((number & 0xff) << 4) + rank + 1);
const [OTHER_SYMBOLS, DIGITS, LETTERS, OTHER_LETTERS] = [0x100, 0x200000, 0x200100, 0x201000];

function serves({ language }) {
  return language in ALPHABETS || language in FIRST_SCRIPTS || UNTAILORED.includes(language);
}

/** By lower-case letter or group of letters, its weight and any accent that it counts as having. */
function weightsFor(language) {
  const weights = new Map([...PUNCTUATION, ...SYMBOLS].map((symbol, index) => [symbol, [weight(index)]]));
  const letters = [...new Set((FIRST_SCRIPTS[language] ?? "") + LATIN + GREEK + CYRILLIC)];
  letters.forEach((letter, index) => weights.set(letter, [weight(LETTERS + index)]));
  for (const chain of ALPHABETS[language]?.split(" ") ?? []) {
    let [rank, accent] = [0, ""];
    for (const [, relation, letter] of chain.matchAll(/([<=])([^<=]+)/g)) {
      [rank, accent] = relation === "<" ? [rank + 1, ""] : [rank, `${accent}\u0361`];
      weights.set(letter, [weight(LETTERS + letters.indexOf(chain[0]), rank), accent]);
    }
  }
  return weights;
}

export class Collation {
  resolved;
  #language;
  #weights;
  #units;
  #keys = new Map();
  #keptUnits = 0;
  #levelsOf = cached((unit) => {
    const levels = { letters: "", accents: "", cases: "" };
    this.#add(levels, unit);
    return levels;
  });

  constructor(locales, given) {
    const [asked, options] = [resolveLocale(locales), toOptions(given)];
    if (!serves(asked) && !asked.isDefault) throw unsupported(`sorting for ${asked.tag}`);
    const locale = serves(asked) ? asked : resolveLocale("en");
    const { language, keywords } = locale;
    const collation = `${options.collation ?? keywords.co ?? "default"}`;
    if (!["default", "standard"].includes(collation)) throw unsupported(`the ${collation} collation`);
    const numeric = options.numeric === undefined ? keywords.kn === "true" : !!options.numeric;
    const usual = CASE_ORDERS.find((order) => order === keywords.kf) ?? (language === "da" ? "upper" : "false");
    const caseFirst = choice(options, "caseFirst", CASE_ORDERS, usual);
    this.resolved = {
      locale: resolvedTag(locale, { kf: caseFirst, kn: numeric }),
      usage: choice(options, "usage", ["sort", "search"], "sort"),
      sensitivity: choice(options, "sensitivity", ["base", "accent", "case", "variant"], "variant"),
      ignorePunctuation: !!options.ignorePunctuation,
      collation: "default",
      numeric,
      caseFirst,
    };
    this.#language = language;
    this.#weights = weightsFor(language);
    const groups = [...this.#weights.keys()].filter((letters) => letters.length > 1);
    this.#units = new RegExp([...groups, numeric ? "\\d+" : "\\d", "."].join("|"), "gisu");
  }

  compare(first, second) {
    const one = this.#keys.get(first) ?? this.#key(`${first}`);
    const other = this.#keys.get(second) ?? this.#key(`${second}`);
    return one < other ? -1 : Number(one > other);
  }

  #key(text) {
    const key = this.#makeKey(text);
    // Sorting compares each text many times.
    this.#keptUnits += key.length + KEY_OVERHEAD;
    if (this.#keptUnits > KEPT_UNITS) [this.#keys, this.#keptUnits] = [new Map(), 0];
    this.#keys.set(text, key);
    return key;
  }

  #makeKey(text) {
    let [letters, accents, cases] = ["", "", ""];
    for (const unit of text.normalize("NFC").match(this.#units) ?? []) {
      const levels = this.#levelsOf(unit);
      letters += levels.letters;
      accents += levels.accents;
      cases += levels.cases;
    }
    const counted = { base: [], accent: [accents], case: [cases], variant: [accents, cases] }[
      this.resolved.sensitivity
    ];
    return [letters, ...counted].join(SEPARATOR);
  }

  #add(levels, unit, isVariant = false, wasUpper = false) {
    const lower = this.#language === "tr" ? lowerTurkish(unit) : unit === "İ" ? "i\u0307" : unit.toLowerCase();
    const isUpper = wasUpper || lower !== unit;
    const [known, accent = ""] = this.#weights.get(lower) ?? [];
    const spelt = known ? lower : (SPELT[lower] ?? lower.normalize("NFKD"));
    if (!known && (spelt !== lower || unit === "İ")) {
      for (const part of spelt) this.#add(levels, part, isVariant || spelt !== lower.normalize("NFD"), isUpper);
    } else if (!known && /\p{Mn}/u.test(unit)) {
      levels.accents += accentWeight(unit);
    } else if (
      !(this.resolved.ignorePunctuation && /[\p{P}\s]/u.test(unit)) &&
      (known || !/[\p{Cc}\p{Cf}]/u.test(unit))
    ) {
      levels.letters += known ?? otherWeight(lower, this.resolved.numeric);
      levels.accents += `\x01${[...accent].map(accentWeight).join("")}`;
      const isLater = isUpper !== (this.resolved.caseFirst === "upper");
      const isMarked = this.resolved.sensitivity === "variant" && (isVariant || /[ァ-ヶ]/.test(unit));
      levels.cases += String.fromCharCode(1 + 2 * isLater + isMarked);
    }
  }
}

export function lowerTurkish(text) {
  return text.replace(/İ|I\u0307?/g, (letter) => (letter === "I" ? "ı" : "i")).toLowerCase();
}

function accentWeight(mark) {
  return ACCENTS.includes(mark) ? String.fromCharCode(2 + ACCENTS.indexOf(mark)) : mark;
}

function otherWeight(unit, numeric) {
  if (/\d/.test(unit)) {
    const digits = numeric ? unit.replace(/^0+(?=.)/, "") : unit;
    return weight(DIGITS) + weight(digits.length) + digits;
  }
  // Katakana sorts with hiragana.
  const point = unit.codePointAt(0) - (/[ァ-ヶ]/.test(unit) ? 0x60 : 0);
  return weight(point + (/[\p{L}\p{N}\p{M}]/u.test(unit) ? OTHER_LETTERS : OTHER_SYMBOLS));
}

export const Collator = defineService(
  class Collator {
    #collation;
    #compare = (first, second) => this.#collation.compare(first, second);

    constructor(locales = undefined, options = undefined) {
      this.#collation = new Collation(locales, options);
    }

    get compare() {
      return this.#compare;
    }

    resolvedOptions() {
      return { ...this.#collation.resolved };
    }
  },
  { callable: true, serves },
);

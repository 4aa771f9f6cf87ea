import { digitOptions, toDecimal, toDigits } from "./decimal.js";
import { choice, data, defineService, resolveLocale, toOptions, unsupported } from "./locale.js";

const CATEGORIES = ["zero", "one", "two", "few", "many", "other"];

// A rule comes as the tree that CLDR's syntax parses to.
const NODES = {
  or: (operands, first, second) => holds(first, operands) || holds(second, operands),
  and: (operands, first, second) => holds(first, operands) && holds(second, operands),
  not: (operands, only) => !holds(only, operands),
  value: (_operands, value) => value,
  mod: (operands, first, second) => holds(first, operands) % holds(second, operands),
  relation(operands, _method, subject, [, ranges]) {
    const value = holds(subject, operands);
    return Number.isInteger(value) && ranges.some(([from, to]) => holds(from) <= value && value <= holds(to));
  },
};

function holds([kind, children], operands) {
  return kind in NODES ? NODES[kind](operands, ...children) : operands[kind];
}

/** The category of a number's digits as they are shown. `exponent` is that of a compact form. */
export function pluralOf(rules, { whole, fraction, special }, exponent = 0) {
  if (special) return "other";
  const trimmed = fraction.replace(/0+$/, "");
  // No rule looks at more than the last digits of a large number.
  const i = whole.length > 15 ? 1e15 + +whole.slice(-9) : +whole;
  const n = trimmed ? +`${i}.${trimmed}` : i;
  const operands = { n, i, v: fraction.length, w: trimmed.length, f: +fraction, t: +trimmed, e: exponent, c: exponent };
  return rules.find(([, rule]) => holds(rule, operands))?.[0] ?? "other";
}

export const PluralRules = defineService(
  class PluralRules {
    #resolved;
    #rules;

    constructor(locales = undefined, given = undefined) {
      const [locale, options] = [resolveLocale(locales), toOptions(given)];
      const type = choice(options, "type", ["cardinal", "ordinal"], "cardinal");
      if ((options.notation ?? "standard") !== "standard") throw unsupported("`notation` for plurals");
      this.#rules = data("plurals", locale.name)[type];
      this.#resolved = { locale: locale.tag, type, ...digitOptions(options, [0, 3]) };
    }

    select(value) {
      const decimal = toDecimal(Number(value));
      return pluralOf(this.#rules, decimal.special ? decimal : toDigits(decimal, this.#resolved));
    }

    resolvedOptions() {
      const isUsed = (name) => name === "other" || this.#rules.some(([category]) => category === name);
      return { ...this.#resolved, pluralCategories: CATEGORIES.filter(isUsed) };
    }
  },
);

// `Intl.NumberFormat`, over CLDR's patterns as UTS #35 describes them.

import { digitOptions, shifted, toDecimal, toDigits } from "./decimal.js";
import {
  cached,
  choice,
  data,
  defineService,
  fill,
  inDigits,
  joined,
  literal,
  numberingSystemOf,
  resolvedTag,
  resolveLocale,
  tidy,
  toOptions,
  unsupported,
  withoutUndefined,
} from "./locale.js";
import { pluralOf } from "./plurals.js";

const PADDED = /^([\s\u200e\u200f\u061c]*)(.*?)([\s\u200e\u200f\u061c]*)$/s;
const SUBPATTERN = /^((?:'[^']*'|[^#0'])*)([#0,.]*)(.*)$/s;
const SIGNS = {
  auto: (negative) => (negative ? "-" : ""),
  never: () => "",
  always: (negative) => (negative ? "-" : "+"),
  exceptZero: (negative, isZero) => (isZero ? "" : negative ? "-" : "+"),
  negative: (negative, isZero) => (negative && !isZero ? "-" : ""),
};

/** Space and direction marks around a symbol are literals. */
function typed(type, text) {
  const [, before, value, after] = PADDED.exec(text);
  return [literal(before), { type, value }, literal(after)];
}

/** `{positive, negative}`, each as `[prefix, digits, suffix]`, and the sizes of its groups. */
const parsePattern = cached((pattern) => {
  const [positive, negative] = pattern.split(";").map((each) => SUBPATTERN.exec(each).slice(1));
  const groups = positive[1].split(".")[0].split(",").slice(1);
  const [primary = 3, secondary = primary] = groups.map((group) => group.length).reverse();
  return { positive, negative, primary, secondary };
});

function resolve(locale, options) {
  const numberingSystem = numberingSystemOf(locale, options);
  const style = choice(options, "style", ["decimal", "percent", "currency", "unit"], "decimal");
  const [currency, unit] = [options.currency, options.unit].map((text) => (text === undefined ? text : `${text}`));
  if (currency !== undefined && !/^[a-z]{3}$/i.test(currency))
    throw new RangeError("`currency` must be a code such as USD");
  const styles = {
    currency: {
      currency: currency?.toUpperCase(),
      currencyDisplay: choice(options, "currencyDisplay", ["code", "symbol", "narrowSymbol", "name"], "symbol"),
      currencySign: choice(options, "currencySign", ["standard", "accounting"], "standard"),
    },
    unit: { unit, unitDisplay: choice(options, "unitDisplay", ["short", "narrow", "long"], "short") },
  };
  if (style in styles && styles[style][style] === undefined)
    throw new TypeError(`the ${style} style needs \`${style}\``);
  const notation = choice(options, "notation", ["standard", "scientific", "engineering", "compact"], "standard");
  const compactDisplay = choice(options, "compactDisplay", ["short", "long"], "short");
  const isCompact = notation === "compact";
  const cents = style === "currency" && !isCompact && data("currency", locale.name, styles.currency.currency).digits;
  const fractions = cents === false ? [0, style === "percent" ? 0 : 3] : [cents, cents];
  return withoutUndefined({
    locale: resolvedTag(locale, { nu: numberingSystem }),
    numberingSystem,
    style,
    ...styles[style],
    ...digitOptions(options, fractions, isCompact),
    useGrouping: groupingOf(options, isCompact ? "min2" : "auto"),
    notation,
    compactDisplay: isCompact ? compactDisplay : undefined,
    signDisplay: choice(options, "signDisplay", Object.keys(SIGNS), "auto"),
  });
}

function groupingOf(options, fallback) {
  const { useGrouping = fallback } = options;
  if (useGrouping === true || !useGrouping) return useGrouping ? "always" : false;
  if (useGrouping === "true" || useGrouping === "false") return fallback;
  return choice(options, "useGrouping", ["min2", "auto", "always"], fallback);
}

export class NumberFormatter {
  resolved;
  #numbers;
  #symbols;
  #plurals;
  #pattern;
  #currency;
  // By plural category, what goes around the number: its unit, or its currency's name.
  #around = null;
  #compact;

  constructor(locales, options) {
    const locale = resolveLocale(locales);
    this.resolved = resolve(locale, toOptions(options));
    const { style, numberingSystem, currency, currencyDisplay, currencySign, compactDisplay } = this.resolved;
    const numbers = (this.#numbers = data("numbers", locale.name, numberingSystem));
    const isPercentUnit = this.resolved.unit === "percent" && this.resolved.unitDisplay !== "long" && !compactDisplay;
    const showsSymbol = style === "currency" && currencyDisplay !== "name";
    const showsPercent = isPercentUnit || (style === "percent" && !compactDisplay);
    this.#symbols = style === "currency" ? { ...numbers.symbols, ...numbers.currencySymbols } : numbers.symbols;
    this.#pattern = parsePattern(numbers.patterns[showsSymbol ? currencySign : showsPercent ? "percent" : "decimal"]);
    this.#compact = compactDisplay && numbers.compact[showsSymbol ? "currency" : compactDisplay];
    if (style === "currency") this.#currency = data("currency", locale.name, currency);
    if (style === "currency" && !showsSymbol) this.#around = numbers.currencyNames;
    if (style !== "currency" && style !== "decimal" && !showsPercent) {
      const { unit = "percent", unitDisplay = "short" } = this.resolved;
      this.#around = /^[a-z-]{1,64}$/.test(unit) && data("unit", locale.name, unit, unitDisplay);
      if (!this.#around) throw unsupported(`the unit ${unit}`);
    }
    if (this.#around || this.#compact) this.#plurals = data("plurals", locale.name).cardinal;
  }

  parts(value) {
    const { style, signDisplay, notation } = this.resolved;
    const decimal = shifted(toDecimal(value), style === "percent" ? 2 : 0);
    const { shown, exponent } = decimal.special ? { shown: decimal, exponent: 0 } : this.#scaled(decimal);
    const sign = SIGNS[signDisplay](shown.negative, shown.special === "nan" || shown.digits === "");
    let parts = shown.special ? [{ type: shown.special, value: this.#symbols[shown.special] }] : this.#digits(shown);
    if (notation !== "standard" && !this.#compact && !shown.special) parts.push(...this.#exponent(exponent));
    const compact = exponent && this.#compact ? this.#compactPattern(shown, exponent) : null;
    if (compact && !compact.positive.join().includes("¤")) {
      parts = this.#affixed(parts, compact, "", "compact");
      parts = this.#affixed(parts, this.#pattern, sign);
    } else {
      parts = this.#affixed(parts, compact ?? this.#pattern, sign, compact ? "compact" : "literal");
    }
    return tidy(this.#around ? this.#named(parts, shown, exponent) : parts);
  }

  /** The digits to show, and the power of ten that they were divided by. */
  #scaled(decimal) {
    let exponent = this.#exponentFor(decimal.digits ? decimal.point - 1 : 0);
    let shown = toDigits(shifted(decimal, -exponent), this.resolved);
    // Rounding may have carried into the next magnitude.
    if (shown.digits && shown.point + exponent > decimal.point) {
      exponent = this.#exponentFor(shown.point + exponent - 1);
      shown = toDigits(shifted(decimal, -exponent), this.resolved);
    }
    return { shown, exponent };
  }

  #exponentFor(magnitude) {
    const { notation } = this.resolved;
    if (notation === "scientific") return magnitude;
    if (notation === "engineering") return Math.floor(magnitude / 3) * 3;
    const largest = this.#compact ? Math.min(magnitude, this.#compact.length - 1) : 0;
    const pattern = this.#compact?.[largest]?.other ?? "0";
    return pattern === "0" ? 0 : largest + 1 - parsePattern(pattern).positive[1].length;
  }

  #compactPattern(shown, exponent) {
    const patterns = this.#compact[Math.min(shown.point - 1 + exponent, this.#compact.length - 1)];
    const exact = shown.whole === "1" && shown.fraction === "" && !shown.negative ? patterns[1] : undefined;
    return parsePattern(exact ?? patterns[pluralOf(this.#plurals, shown)] ?? patterns.other);
  }

  #digits({ whole, fraction }) {
    const { useGrouping, numberingSystem } = this.resolved;
    const { primary, secondary } = this.#pattern;
    const least = { always: 1, min2: 2, auto: this.#numbers.minimumGrouping }[useGrouping] ?? Infinity;
    const groups = [];
    let end = whole.length;
    for (let size = primary; whole.length >= primary + least && end > size; size = secondary) {
      groups.push(whole.slice(end - size, end));
      end -= size;
    }
    const digits = (type, text) => ({ type, value: inDigits(text, numberingSystem) });
    const parts = [digits("integer", whole.slice(0, end))];
    for (const group of groups.reverse())
      parts.push({ type: "group", value: this.#symbols.group }, digits("integer", group));
    if (fraction) parts.push({ type: "decimal", value: this.#symbols.decimal }, digits("fraction", fraction));
    return parts;
  }

  #exponent(exponent) {
    return [
      { type: "exponentSeparator", value: this.#symbols.exponential },
      ...(exponent < 0 ? typed("exponentMinusSign", this.#symbols.minusSign) : []),
      { type: "exponentInteger", value: inDigits(`${Math.abs(exponent)}`, this.resolved.numberingSystem) },
    ];
  }

  #affixed(number, { positive, negative }, sign, textType = "literal") {
    const isExplicit = negative && (sign === "-" || (sign === "+" && negative.join().includes("-")));
    const [prefix, , suffix] = isExplicit ? negative : [(sign && "-") + positive[0], "", positive[2]];
    const [before, after] = [prefix, suffix].map((affix) => tidy(this.#affix(affix, sign, textType)));
    // A currency that ends in a letter is kept apart from the digits.
    const gap = (part, edge, digit) =>
      part?.type === "currency" &&
      !/[\p{S}\p{Z}]/u.test(part.value.at(edge)) &&
      /^(integer|fraction|exp)/.test(digit.type)
        ? [literal("\u00a0")]
        : [];
    // A word such as "mille" may stand for the number.
    if (positive[1] === "") return before;
    return [...before, ...gap(before.at(-1), -1, number[0]), ...number, ...gap(after[0], 0, number.at(-1)), ...after];
  }

  #affix(affix, sign, textType) {
    const { currency, currencyDisplay, style } = this.resolved;
    return [...affix.matchAll(/([-%¤])|(?:'[^']*'|[^-%¤'])+/g)].flatMap(([text, symbol]) => {
      if (symbol === "¤") return typed("currency", this.#currency[currencyDisplay] ?? currency);
      if (symbol === "%") return typed(style === "unit" ? "unit" : "percentSign", this.#symbols.percentSign);
      const type = sign === "+" ? "plusSign" : "minusSign";
      return symbol
        ? typed(type, this.#symbols[type])
        : typed(
            textType,
            text.replace(/'([^']*)'/g, (_, quoted) => quoted || "'"),
          );
    });
  }

  #named(number, shown, exponent) {
    const whole = shown.special ? shown : { ...shown, ...unscaled(shown, exponent) };
    const plural = pluralOf(this.#plurals, whole, this.#compact ? exponent : 0);
    const pattern = this.#around[plural] ?? this.#around.other;
    if (!this.#currency) return fill(pattern, [number], (text) => typed("unit", text));
    const { names } = this.#currency;
    return fill(pattern, [number, [{ type: "currency", value: names[plural] ?? names.other }]]);
  }
}

/** The digits of the number that a compact or scientific form stands for. */
function unscaled({ whole, fraction }, exponent) {
  if (exponent < 0) return { whole: "0", fraction: whole.padStart(-exponent, "0") + fraction };
  return { whole: whole + fraction.slice(0, exponent).padEnd(exponent, "0"), fraction: fraction.slice(exponent) };
}

export const NumberFormat = defineService(
  class NumberFormat {
    #formatter;
    #format = (value) => joined(this.#formatter.parts(value));

    constructor(locales = undefined, options = undefined) {
      this.#formatter = new NumberFormatter(locales, options);
    }

    get format() {
      return this.#format;
    }

    formatToParts(value) {
      return this.#formatter.parts(value);
    }

    resolvedOptions() {
      return { ...this.#formatter.resolved };
    }
  },
  { callable: true },
);

// `Intl.RelativeTimeFormat` and `Intl.ListFormat`.

import { choice, data, defineService, fill, joined, literal, resolveLocale, tidy, toOptions } from "./locale.js";
import { NumberFormatter } from "./numbers.js";
import { PluralRules } from "./plurals.js";

const STYLES = ["long", "short", "narrow"];
const UNIT = /^(second|minute|hour|day|week|month|quarter|year)s?$/;
const LIST_TYPES = { conjunction: "standard", disjunction: "or", unit: "unit" };

function styled(name, style) {
  return style === "long" ? name : `${name}-${style}`;
}

export const RelativeTimeFormat = defineService(
  class RelativeTimeFormat {
    #resolved;
    #fields;
    #number;
    #plurals;

    constructor(locales = undefined, given = undefined) {
      const [locale, options] = [resolveLocale(locales), toOptions(given)];
      this.#number = new NumberFormatter(locales, { numberingSystem: options.numberingSystem });
      this.#plurals = new PluralRules(locales);
      this.#fields = data("phrases", locale.name).relative;
      const { locale: tag, numberingSystem } = this.#number.resolved;
      const style = choice(options, "style", STYLES, "long");
      this.#resolved = {
        locale: tag,
        style,
        numeric: choice(options, "numeric", ["always", "auto"], "always"),
        numberingSystem,
      };
    }

    format(value, unit) {
      return joined(this.formatToParts(value, unit));
    }

    formatToParts(value, unitName) {
      const [number, unit] = [+value, UNIT.exec(`${unitName}`)?.[1]];
      if (!Number.isFinite(number)) throw new RangeError("the value must be a finite number");
      if (unit === undefined) throw new RangeError(`${unitName} is not a unit of time`);
      const { relative, past, future } = this.#fields[styled(unit, this.#resolved.style)];
      if (this.#resolved.numeric === "auto" && relative?.[number]) return [literal(relative[number])];
      const patterns = number < 0 || Object.is(number, -0) ? past : future;
      const digits = this.#number.parts(Math.abs(number)).map((part) => ({ ...part, unit }));
      return tidy(fill(patterns[this.#plurals.select(number)] ?? patterns.other, [digits]));
    }

    resolvedOptions() {
      return { ...this.#resolved };
    }
  },
);

export const ListFormat = defineService(
  class ListFormat {
    #resolved;
    #patterns;
    #isSpanish;

    constructor(locales = undefined, given = undefined) {
      const [locale, options] = [resolveLocale(locales), toOptions(given)];
      const type = choice(options, "type", Object.keys(LIST_TYPES), "conjunction");
      const style = choice(options, "style", STYLES, "long");
      this.#resolved = { locale: locale.tag, type, style };
      this.#patterns = data("phrases", locale.name).lists[styled(LIST_TYPES[type], style)];
      this.#isSpanish = locale.language === "es";
    }

    format(list) {
      return joined(this.formatToParts(list));
    }

    formatToParts(list = []) {
      const items = [...list];
      if (items.some((item) => typeof item !== "string")) throw new TypeError("a list holds only strings");
      const [before, after] = [[], []];
      items.slice(0, -1).forEach((value, index) => {
        const [opening, between, closing] = this.#pattern(items, index).split(/\{\d\}/);
        before.push(literal(opening), { type: "element", value }, literal(between));
        after.push(literal(closing));
      });
      return items.length ? tidy([...before, { type: "element", value: items.at(-1) }, ...after.reverse()]) : [];
    }

    resolvedOptions() {
      return { ...this.#resolved };
    }

    /** The one that joins this item to the rest. */
    #pattern(items, index) {
      if (index < items.length - 2) return this.#patterns[index ? "middle" : "start"];
      const pattern = this.#patterns[index ? "end" : "2"];
      // Spanish changes the word before one that starts with the same sound.
      const last = this.#isSpanish ? items.at(-1) : "";
      if (/^(i|hi(?![ae]))/i.test(last)) return pattern.replace(" y ", " e ");
      return /^(h?o|8|11( |$))/i.test(last) ? pattern.replace(" o ", " u ") : pattern;
    }
  },
);

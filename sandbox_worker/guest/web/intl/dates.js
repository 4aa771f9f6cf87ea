// `Intl.DateTimeFormat`, in the Gregorian calendar.

import { HOUR_LETTERS, patternForFields, patternForStyles, skeletonOf, tokenize } from "./date_patterns.js";
import {
  CALENDARS,
  choice,
  data,
  defineService,
  inDigits,
  integer,
  joined,
  literal,
  numberingSystemOf,
  resolvedTag,
  resolveLocale,
  reusing,
  tidy,
  toOptions,
  unsupported,
  withoutUndefined,
} from "./locale.js";
import { resolveZone, zoneName } from "./zones.js";

const numeric = (letter) => ({ "2-digit": letter.repeat(2), numeric: letter });
const textual = (letter, short = letter) => ({ narrow: letter.repeat(5), short, long: letter.repeat(4) });

// Each option's values, and the letters that they stand for.
const COMPONENTS = {
  weekday: textual("E"),
  era: textual("G"),
  year: numeric("y"),
  month: { ...numeric("M"), ...textual("M", "MMM") },
  day: numeric("d"),
  dayPeriod: textual("B"),
  hour: numeric("H"),
  minute: numeric("m"),
  second: numeric("s"),
  timeZoneName: {
    short: "z",
    long: "zzzz",
    shortOffset: "O",
    longOffset: "OOOO",
    shortGeneric: "v",
    longGeneric: "vvvv",
  },
};
const GROUPS = {
  date: { any: ["weekday", "year", "month", "day"], defaults: { year: "y", month: "M", day: "d" } },
  time: {
    any: ["dayPeriod", "hour", "minute", "second", "fractionalSecond"],
    defaults: { hour: "H", minute: "m", second: "s" },
  },
};
const STYLES = ["full", "long", "medium", "short"];
const WIDTHS = { 4: "wide", 5: "narrow", 6: "short" };
const LATEST_TIME = 8.64e15;
// The calendar repeats after 400 years.
const CYCLE = 146_097 * 86_400_000;

function calendarOf(locale, options) {
  const calendar =
    `${options.calendar ?? locale.keywords.ca ?? (locale.isDefault ? "gregory" : locale.calendar)}`.toLowerCase();
  if (!CALENDARS.includes(calendar)) {
    throw new RangeError(`the ${calendar} calendar is not supported here: pass \`calendar: "gregory"\``);
  }
  return calendar;
}

function hourCycleOf(locale, options) {
  const cycles = Object.keys(HOUR_LETTERS);
  const { hour12 } = options;
  const asked = choice(options, "hourCycle", cycles);
  const { timeStyles, skeletons } = data("dates", locale.name);
  const cycleIn = (pattern) => cycles.find((cycle) => HOUR_LETTERS[cycle] === skeletonOf(tokenize(pattern)).hour[0]);
  if (hour12 !== undefined) return hour12 ? cycleIn(skeletons.hm) : "h23";
  return asked ?? cycles.find((cycle) => cycle === locale.keywords.hc) ?? cycleIn(timeStyles.short);
}

function fieldsOf(options) {
  const fields = {};
  for (const name in COMPONENTS) {
    if (options[name] !== undefined)
      fields[name] = COMPONENTS[name][choice(options, name, Object.keys(COMPONENTS[name]))];
  }
  const digits = integer(options, "fractionalSecondDigits", 1, 3);
  return digits ? { ...fields, fractionalSecond: "S".repeat(digits) } : fields;
}

export class DateFormatter {
  #locale;
  #names;
  #zone;
  #tokens;
  #settled;
  #hourCycle;

  /** Unless the options have a field of one of the `required` groups, the `defaults` groups are shown. */
  constructor(locales, given, required, defaults) {
    const [locale, options] = [resolveLocale(locales), toOptions(given)];
    const [calendar, numberingSystem] = [calendarOf(locale, options), numberingSystemOf(locale, options)];
    const hourCycle = (this.#hourCycle = hourCycleOf(locale, options));
    const [dateStyle, timeStyle] = ["dateStyle", "timeStyle"].map((name) => choice(options, name, STYLES));
    const fields = fieldsOf(options);
    choice(options, "formatMatcher", ["basic", "best fit"]);
    let tokens;
    if (dateStyle || timeStyle) {
      if (
        Object.keys(fields).length ||
        (dateStyle && !required.includes("date")) ||
        (timeStyle && !required.includes("time"))
      ) {
        throw new TypeError("`dateStyle` and `timeStyle` go with no single field, and only where their part is shown");
      }
      tokens = patternForStyles(locale.name, dateStyle, timeStyle, hourCycle);
    } else {
      if (!required.some((group) => GROUPS[group].any.some((name) => name in fields))) {
        for (const group of defaults) Object.assign(fields, GROUPS[group].defaults);
      }
      if (fields.hour && ["h11", "h12"].includes(hourCycle)) fields.hour = fields.hour.toLowerCase();
      const decimal = fields.fractionalSecond && data("numbers", locale.name, numberingSystem).symbols.decimal;
      tokens = patternForFields(locale.name, fields, decimal);
    }
    const unknown = tokens.find((token) => token.letters && !token.field);
    if (unknown) throw unsupported(`this format of ${locale.tag}`);
    this.#tokens = tokens;
    this.#locale = locale;
    this.#names = data("dates", locale.name);
    this.#zone = resolveZone(options.timeZone);
    const tag = resolvedTag(locale, {
      ca: calendar,
      hc: options.hour12 === undefined && hourCycle,
      nu: numberingSystem,
    });
    this.#settled = { locale: tag, calendar, numberingSystem, timeZone: this.#zone.id, dateStyle, timeStyle };
  }

  resolved() {
    const { dateStyle, timeStyle, ...common } = this.#settled;
    const skeleton = skeletonOf(this.#tokens);
    const clock = skeleton.hour && { hourCycle: this.#hourCycle, hour12: ["h11", "h12"].includes(this.#hourCycle) };
    const shown = {};
    for (const name of dateStyle || timeStyle ? [] : Object.keys(COMPONENTS)) {
      const values = Object.entries(COMPONENTS[name]);
      const letters = skeleton[name];
      if (name === "timeZoneName") shown.fractionalSecondDigits = skeleton.fractionalSecond?.length;
      if (letters === undefined || (name === "dayPeriod" && letters[0] === "a")) continue;
      const isLike = ([, own]) => (name === "timeZoneName" ? own === letters : own.length === letters.length);
      shown[name] = values.find(isLike)?.[0] ?? (name === "year" ? "numeric" : "short");
    }
    return withoutUndefined({ ...common, ...clock, ...shown, dateStyle, timeStyle });
  }

  parts(date) {
    const time = date === undefined ? Date.now() : Math.trunc(+date);
    if (!(Math.abs(time) <= LATEST_TIME)) throw new RangeError("Invalid time value");
    // Moved by whole cycles, since the offset may take the last valid time past what a `Date` holds.
    const cycles = Math.trunc(time / CYCLE);
    const local = new Date(time - cycles * CYCLE + this.#zone.at(time)[0] * 1000);
    const moment = { time, local, year: local.getUTCFullYear() + 400 * cycles };
    return tidy(
      this.#tokens.map((token) =>
        token.field ? { type: token.field, value: this.#field(token, moment) } : literal(token),
      ),
    );
  }

  /** Browsers and Node keep CLDR's narrow space out of this, since pages compare it with a plain one. */
  text(date) {
    return joined(this.parts(date)).replaceAll("\u202f", " ");
  }

  #field({ field, letters }, { time, local, year }) {
    const { numberingSystem } = this.#settled;
    const number = (value) => inDigits(`${value}`.padStart(letters.length, "0"), numberingSystem);
    const width = WIDTHS[letters.length] ?? "abbreviated";
    const context = "Lc".includes(letters[0]) ? "stand-alone" : "format";
    switch (field) {
      case "era":
        return this.#names.eras[width][year > 0 ? 1 : 0];
      case "year":
        return number((year > 0 ? year : 1 - year) % (letters.length === 2 ? 100 : Infinity));
      case "month":
        return letters.length < 3
          ? number(local.getUTCMonth() + 1)
          : this.#names.months[context][width][local.getUTCMonth()];
      case "weekday":
        return this.#names.weekdays[context][width][(local.getUTCDay() + 6) % 7];
      case "day":
        return number(local.getUTCDate());
      case "dayPeriod":
        return this.#dayPeriod(letters[0], this.#names.dayPeriods[width], local);
      case "hour": {
        const hour = local.getUTCHours();
        return number({ h11: hour % 12, h12: hour % 12 || 12, h23: hour, h24: hour || 24 }[this.#hourCycle]);
      }
      case "minute":
        return number(local.getUTCMinutes());
      case "second":
        return number(local.getUTCSeconds());
      case "fractionalSecond":
        return number(Math.floor(local.getUTCMilliseconds() / 10 ** (3 - letters.length)));
      default:
        return zoneName(this.#locale, numberingSystem, this.#zone, letters, time);
    }
  }

  #dayPeriod(letter, names, local) {
    const hour = local.getUTCHours();
    const plain = names[hour < 12 ? "am" : "pm"];
    if (letter === "a") return plain;
    // It is noon for as long as the fields that are shown say so.
    const { minute, second } = skeletonOf(this.#tokens);
    const isNoon = hour === 12 && !(minute && local.getUTCMinutes()) && !(second && local.getUTCSeconds());
    return (isNoon && names.noon) || (letter === "B" && names[this.#names.periodOfHour[hour]]) || plain;
  }
}

const formatterFor = reusing((locales, options) => new DateFormatter(locales, options, ["date", "time"], ["date"]));

export const DateTimeFormat = defineService(
  class DateTimeFormat {
    #formatter;
    #format = (date) => this.#formatter.text(date);

    constructor(locales = undefined, options = undefined) {
      this.#formatter = formatterFor(locales, options);
    }

    get format() {
      return this.#format;
    }

    formatToParts(date = undefined) {
      return this.#formatter.parts(date);
    }

    resolvedOptions() {
      return this.#formatter.resolved();
    }
  },
  { callable: true },
);

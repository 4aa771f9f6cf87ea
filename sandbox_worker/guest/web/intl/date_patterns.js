// From the fields that are wanted to the locale's pattern for them, as UTS #35 matches skeletons.
//
// A skeleton maps each of its fields, such as "month", to its letters, such as "MMM".

import { cached, data, unsupported } from "./locale.js";

const LETTERS = {
  era: "G",
  year: "yYur",
  month: "ML",
  weekday: "Ece",
  day: "d",
  dayPeriod: "abB",
  hour: "hHKk",
  minute: "m",
  second: "s",
  fractionalSecond: "S",
  timeZoneName: "vzO",
};
const FIELDS = Object.keys(LETTERS);
const DATE_FIELDS = FIELDS.slice(0, FIELDS.indexOf("dayPeriod"));
const FIELD_OF = Object.fromEntries(FIELDS.flatMap((field) => [...LETTERS[field]].map((letter) => [letter, field])));
export const HOUR_LETTERS = { h11: "K", h12: "h", h23: "H", h24: "k" };
// Fields that can simply follow a pattern that lacks them.
const APPENDED = ["era", "weekday", "timeZoneName"];
// What it costs for a pattern to have a field in another form, or not at all.
const OTHER_LETTER = 0x10;
const TEXT_FOR_NUMBER = 0x100;
const MISSING = 0x1000;

/** Literals as strings, and fields as `{field, letters}`. */
export const tokenize = cached((pattern) =>
  [...pattern.matchAll(/([a-zA-Z])\1*|'((?:[^']|'')*)'|[^a-zA-Z']+/g)].map(([text, letter, quoted]) => {
    if (letter) return { field: FIELD_OF[letter], letters: text };
    return quoted === undefined ? text : quoted.replaceAll("''", "'") || "'";
  }),
);

export function skeletonOf(tokens) {
  return Object.fromEntries(tokens.filter((token) => token.letters).map(({ field, letters }) => [field, letters]));
}

/** A twelve-hour clock has a day period, and no other does. */
function completed({ dayPeriod, ...skeleton }) {
  if (skeleton.hour === undefined) return dayPeriod ? { ...skeleton, dayPeriod } : skeleton;
  return /[hK]/.test(skeleton.hour) ? { ...skeleton, dayPeriod: dayPeriod ?? "a" } : skeleton;
}

function isNumeric(letters) {
  return /^(?:[yYurdhHKkmsS]+|[MLce]{1,2})$/.test(letters);
}

/** A place on a line where like forms are near one another. */
function rank(letters) {
  const variant = OTHER_LETTER * LETTERS[FIELD_OF[letters[0]]].indexOf(letters[0]);
  if (isNumeric(letters)) return TEXT_FOR_NUMBER + variant + letters.length;
  return -TEXT_FOR_NUMBER - variant - ({ 4: 4, 5: 1, 6: 2 }[letters.length] ?? 3);
}

const candidatesOf = cached((name) => {
  const { dateStyles, timeStyles, skeletons } = data("dates", name);
  const keyOf = (skeleton) => FIELDS.map((field) => skeleton[field] ?? "").join("");
  const candidates = new Map();
  const add = (pattern, source, isDeclared) => {
    const skeleton = completed(skeletonOf(tokenize(source)));
    // Weeks, quarters and ordinal days have no option that asks for them.
    if ("undefined" in skeleton || skeleton.day === "ddd") return;
    const key = keyOf(skeleton);
    if (isDeclared || !candidates.has(key)) candidates.set(key, { skeleton, pattern, isDeclared, key });
  };
  for (const pattern of [..."GyMEdaHmsSv", ...Object.values(dateStyles), ...Object.values(timeStyles)])
    add(pattern, pattern, false);
  for (const [skeleton, pattern] of Object.entries(skeletons)) add(pattern, skeleton, true);
  return [...candidates.values()].sort((first, second) => (first.key < second.key ? -1 : 1));
});

/** The nearest candidate that has no field but those wanted. */
function nearest(name, wanted) {
  let [best, least] = [null, Infinity];
  for (const candidate of candidatesOf(name)) {
    const { skeleton } = candidate;
    if (!Object.keys(skeleton).every((field) => field in wanted)) continue;
    let distance = 0;
    for (const field in wanted)
      distance += field in skeleton ? Math.abs(rank(wanted[field]) - rank(skeleton[field])) : MISSING;
    if (distance < least) [best, least] = [candidate, distance];
  }
  return best;
}

/** The candidate's pattern with each field as wide as it is wanted, unless the locale chose otherwise. */
function adjusted({ skeleton, pattern, isDeclared }, wanted) {
  return tokenize(pattern).map((token) => {
    const { field, letters } = token;
    const asked = wanted[field];
    if (asked === undefined || field === "minute" || field === "second") return token;
    const declared = skeleton[field] ?? letters;
    const isChosen = isDeclared && (declared.length === asked.length || isNumeric(letters) !== isNumeric(declared));
    const width = isChosen ? letters.length : field === "weekday" ? Math.max(asked.length, 3) : asked.length;
    const letter = ["hour", "month", "weekday", "year"].includes(field) ? letters[0] : asked[0];
    return { field, letters: letter.repeat(width) };
  });
}

function without(skeleton, fields) {
  return Object.fromEntries(Object.entries(skeleton).filter(([field]) => !fields.includes(field)));
}

/** For fields that are all of the date, or all of the time. */
function appending(name, wanted, decimal) {
  if (Object.keys(wanted).length === 0) return [];
  const best = nearest(name, wanted);
  if (best === null) throw unsupported(`a format of only ${Object.keys(wanted).join(" and ")}`);
  let tokens = adjusted(best, wanted);
  for (const [field, letters] of Object.entries(without(wanted, Object.keys(best.skeleton)))) {
    if (field === "fractionalSecond" && "second" in best.skeleton) {
      tokens = tokens.flatMap((token) => (token.field === "second" ? [token, decimal, { field, letters }] : [token]));
    } else if (APPENDED.includes(field)) {
      tokens = [...tokens, " ", { field, letters }];
    } else {
      throw unsupported(`a format of ${Object.keys(wanted).join(", ")} without the fields between them`);
    }
  }
  return tokens;
}

function combined(name, style, date, time) {
  if (date.length === 0 || time.length === 0) return [...date, ...time];
  const glue = data("dates", name).joiners[style];
  return glue.split(/\{(\d)\}/).flatMap((piece, index) => (index % 2 ? [time, date][piece] : tokenize(piece)));
}

export function patternForFields(name, fields, decimal) {
  const wanted = completed(fields);
  const best = nearest(name, wanted);
  if (Object.keys(best?.skeleton ?? {}).length === Object.keys(wanted).length) return adjusted(best, wanted);
  const time = without(wanted, DATE_FIELDS);
  const date = without(wanted, Object.keys(time));
  const style = { MMMM: date.weekday ? "full" : "long", MMM: "medium" }[date.month] ?? "short";
  return combined(name, style, appending(name, date, decimal), appending(name, time, decimal));
}

export function patternForStyles(name, dateStyle, timeStyle, hourCycle) {
  const { dateStyles, timeStyles } = data("dates", name);
  const [date, time] = [dateStyles[dateStyle], timeStyles[timeStyle]].map((pattern) => tokenize(pattern ?? ""));
  const { hour, dayPeriod: _, ...rest } = skeletonOf(time);
  const isTwelve = ["h11", "h12"].includes(hourCycle);
  const suits = hour === undefined || /[hK]/.test(hour) === isTwelve;
  return combined(
    name,
    dateStyle,
    date,
    suits ? time : patternForFields(name, { ...rest, hour: isTwelve ? "h" : "H" }),
  );
}

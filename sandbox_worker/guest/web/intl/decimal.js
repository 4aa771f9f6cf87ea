// Numbers as decimal digits, rounded as ECMA-402 says. A double counts as its shortest decimal form.
//
// A decimal is `{negative, digits, point}`, worth 0.digits × 10^point. Zero has no digits.

import { choice, integer } from "./locale.js";

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i;
const INCREMENTS = [1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000];
// Whether to move away from zero, given how the rest compares with a half.
const ROUNDING_MODES = {
  ceil: (_half, negative) => !negative,
  floor: (_half, negative) => negative,
  expand: () => true,
  trunc: () => false,
  halfCeil: (half, negative) => half > 0 || (half === 0 && !negative),
  halfFloor: (half, negative) => half > 0 || (half === 0 && negative),
  halfExpand: (half) => half >= 0,
  halfTrunc: (half) => half > 0,
  halfEven: (half, _negative, isOdd) => half > 0 || (half === 0 && isOdd),
};

function decimalOf(negative, text, point) {
  const start = text.search(/[1-9]/);
  if (start < 0) return { negative, digits: "", point: 0 };
  let end = text.length;
  while (text[end - 1] === "0") end--;
  return { negative, digits: text.slice(start, end), point: point - start };
}

/** What is not finite has a `special` of "nan" or "infinity". */
export function toDecimal(value) {
  const given = value instanceof BigInt ? value.valueOf() : value;
  const number = typeof given === "bigint" ? 1 : +given;
  if (!Number.isFinite(number)) return { negative: number < 0, special: Number.isNaN(number) ? "nan" : "infinity" };
  const isExact = number !== 0 && (typeof given === "bigint" || typeof given === "string");
  const [, sign, whole, fraction, exponent = 0] =
    (isExact && DECIMAL.exec(`${given}`.trim())) || DECIMAL.exec(Object.is(number, -0) ? "-0" : `${number}`);
  return decimalOf(sign === "-", whole + fraction, whole.length + +exponent);
}

export function shifted(decimal, places) {
  return decimal.digits ? { ...decimal, point: decimal.point + places } : decimal;
}

/** To a multiple of `increment` × 10^`magnitude`. */
function rounded(decimal, magnitude, { roundingMode, roundingIncrement }) {
  const { negative, digits, point } = decimal;
  const kept = point - magnitude;
  if (digits === "" || (kept >= digits.length && roundingIncrement === 1)) return decimal;
  const dropped = Math.max(digits.length - kept, 0);
  const whole = BigInt(digits.padEnd(kept, "0"));
  const step = BigInt(roundingIncrement) * 10n ** BigInt(dropped);
  const [steps, rest] = [whole / step, whole % step];
  const away = rest > 0n && ROUNDING_MODES[roundingMode](Number(2n * rest - step), negative, steps % 2n === 1n);
  const text = `${(away ? steps + 1n : steps) * BigInt(roundingIncrement)}`;
  return decimalOf(negative, text, text.length + magnitude);
}

/** The rounded decimal, with its `whole` and `fraction` digits as they are shown. */
export function toDigits(decimal, options) {
  const { minimumSignificantDigits: least, maximumSignificantDigits: most, maximumFractionDigits } = options;
  const bySignificance = (decimal.digits ? decimal.point : 1) - most;
  const isFiner = bySignificance <= -maximumFractionDigits;
  const { roundingPriority } = options;
  const significant =
    roundingPriority === "auto" ? most !== undefined : isFiner === (roundingPriority === "morePrecision");
  const result = rounded(decimal, significant ? bySignificance : -maximumFractionDigits, options);
  const { digits, point } = result;
  const fraction = "0".repeat(Math.max(-point, 0)) + digits.slice(Math.max(point, 0));
  const isStripped = fraction === "" && options.trailingZeroDisplay === "stripIfInteger";
  const places = isStripped ? 0 : significant ? least - (digits ? point : 1) : options.minimumFractionDigits;
  const whole = point > 0 ? digits.slice(0, point).padEnd(point, "0") : "";
  return {
    ...result,
    whole: whole.padStart(options.minimumIntegerDigits, "0"),
    fraction: fraction.padEnd(places, "0"),
  };
}

/** The options on digits and rounding, given the style's own least and most fraction digits. */
export function digitOptions(options, [defaultLeast, defaultMost], isCompact = false) {
  const minimumIntegerDigits = integer(options, "minimumIntegerDigits", 1, 21, 1);
  let least = integer(options, "minimumFractionDigits", 0, 100);
  let most = integer(options, "maximumFractionDigits", 0, 100);
  const leastSignificant = integer(options, "minimumSignificantDigits", 1, 21);
  const mostSignificant = integer(options, "maximumSignificantDigits", leastSignificant ?? 1, 21);
  const rounding = {
    roundingIncrement: integer(options, "roundingIncrement", 1, 5000, 1),
    roundingMode: choice(options, "roundingMode", Object.keys(ROUNDING_MODES), "halfExpand"),
    roundingPriority: choice(options, "roundingPriority", ["auto", "morePrecision", "lessPrecision"], "auto"),
    trailingZeroDisplay: choice(options, "trailingZeroDisplay", ["auto", "stripIfInteger"], "auto"),
  };
  const { roundingIncrement, roundingPriority } = rounding;
  if (!INCREMENTS.includes(roundingIncrement))
    throw new RangeError(`\`roundingIncrement\` must be one of ${INCREMENTS}`);
  const hasSignificant = (leastSignificant ?? mostSignificant) !== undefined;
  const hasBoth = roundingPriority !== "auto";
  const isDefaultCompact = isCompact && !hasBoth && !hasSignificant && (least ?? most) === undefined;
  if (roundingIncrement !== 1 && (hasSignificant || hasBoth || isDefaultCompact)) {
    throw new TypeError("`roundingIncrement` works only with fraction digits");
  }
  if (isDefaultCompact) {
    const digits = {
      minimumFractionDigits: 0,
      maximumFractionDigits: 0,
      minimumSignificantDigits: 1,
      maximumSignificantDigits: 2,
    };
    return { minimumIntegerDigits, ...digits, ...rounding, roundingPriority: "morePrecision" };
  }
  least ??= Math.min(defaultLeast, most ?? defaultLeast);
  most ??= Math.max(roundingIncrement === 1 ? defaultMost : defaultLeast, least);
  if (least > most || (roundingIncrement !== 1 && least !== most)) {
    throw new RangeError("`maximumFractionDigits` does not go with `minimumFractionDigits`");
  }
  return {
    minimumIntegerDigits,
    ...((hasBoth || !hasSignificant) && { minimumFractionDigits: least, maximumFractionDigits: most }),
    ...((hasBoth || hasSignificant) && {
      minimumSignificantDigits: leastSignificant ?? 1,
      maximumSignificantDigits: mostSignificant ?? 21,
    }),
    ...rounding,
  };
}

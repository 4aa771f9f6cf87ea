import { joined, reusing } from "./locale.js";
import { NumberFormatter } from "./numbers.js";

const formatterFor = reusing((locales, options) => new NumberFormatter(locales, options));

/** Of a number or a BigInt. */
export function toLocaleString(locales = undefined, options = undefined) {
  const Kind = typeof this === "bigint" || this instanceof BigInt ? BigInt : Number;
  return joined(formatterFor(locales, options).parts(Kind.prototype.valueOf.call(this)));
}

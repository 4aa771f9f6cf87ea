import { plugin } from "../../core/plugin.js";
import { Collation, lowerTurkish } from "./collation.js";
import { cached, canonicalLocales, parseTag, reusing, unsupported } from "./locale.js";

const collationFor = reusing((locales, options) => new Collation(locales, options));
// By the host's language. A sort asks for it in every comparison.
const defaultCollation = cached(() => new Collation());

function textOf(value) {
  if (value === undefined || value === null) throw new TypeError("this method needs a string");
  return `${value}`;
}

export function localeCompare(other, locales = undefined, options = undefined) {
  const isDefault = locales === undefined && options === undefined;
  return (isDefault ? defaultCollation(plugin.locale.language) : collationFor(locales, options)).compare(
    textOf(this),
    other,
  );
}

/** Of the languages whose capitals have rules of their own, only those with a dotless i are supported. */
function hasDotlessI(locales, differs, text) {
  const [tag] = canonicalLocales(locales);
  const language = tag ? parseTag(tag).language : plugin.locale.language.split("-")[0];
  if (tag && differs[language]?.test(text.normalize("NFD")))
    throw unsupported(`changing the case of accented ${language} text`);
  return language === "tr" || language === "az";
}

export function toLocaleLowerCase(locales = undefined) {
  const text = textOf(this);
  return hasDotlessI(locales, { lt: /[IJ]\u0328?[\u0300-\u0314]/ }, text) ? lowerTurkish(text) : text.toLowerCase();
}

export function toLocaleUpperCase(locales = undefined) {
  const text = textOf(this);
  const differs = { lt: /[ij]\u0328?\u0307/, el: /\p{Script=Greek}\p{Mn}/u };
  return (hasDotlessI(locales, differs, text) ? text.replaceAll("i", "İ") : text).toUpperCase();
}

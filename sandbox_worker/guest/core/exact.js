// What a plugin keeps must read back as it was written, and two names must stay two.

import { plugin } from "./plugin.js";

const objectText = Object.prototype.toString;

/**
 * `JSON.stringify`, which throws where it would write null for a number, or {} for an object such
 * as a Map. A Motrix plugin gets the {}, as it does in Motrix.
 */
export function exactJson(value) {
  let json;
  try {
    json = JSON.stringify(value);
  } catch (thrown) {
    // The engine does not say where a BigInt is.
    if (thrown instanceof TypeError && /bigint/i.test(thrown.message)) JSON.stringify(value, exactOnly());
    throw thrown;
  }
  if (json?.includes("null") || (plugin.identity && json?.includes("{}"))) JSON.stringify(value, exactOnly());
  return json;
}

/** What a value is, if JSON cannot hold it. */
function inexact(member) {
  if (typeof member === "bigint") return "a BigInt";
  if (typeof member === "number") return Number.isFinite(member) ? null : `${member}`;
  if (typeof member !== "object" || member === null || Array.isArray(member) || !plugin.identity) return null;
  const tag = objectText.call(member).slice(8, -1);
  const hidden = !["Object", "Number", "String", "Boolean"].includes(tag) && Object.keys(member).length === 0;
  return hidden ? `an object of the class ${tag}` : null;
}

function exactOnly() {
  const holders = [];
  const keys = [];
  return function (key, member) {
    while (holders.length && holders.at(-1) !== this) {
      holders.pop();
      keys.pop();
    }
    const what = inexact(member);
    if (what) {
      const place = [...keys, key].slice(1).join(".");
      throw new TypeError(`${place ? `\`${place}\`` : "it"} is ${what}`);
    }
    if (typeof member !== "object" || member === null) return undefined;
    holders.push(member);
    keys.push(key);
    return member;
  };
}

/** On its way out, each half of a surrogate pair would become the same U+FFFD. */
export function exactName(name, what) {
  if (typeof name === "string" && !name.isWellFormed()) {
    throw new TypeError(`${what} holds half of a surrogate pair`);
  }
  return name;
}

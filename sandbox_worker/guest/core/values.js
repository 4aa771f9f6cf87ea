// What leaves a sandbox as JSON. Whatever JSON would change in silence is converted, or refused.

import { wellFormedJson } from "./bridge.js";

const { rawJSON } = globalThis.JSON;
const { getPrototypeOf, prototype: PLAIN } = Object;
const { isArray } = Array;
const { isSafeInteger } = Number;
const tagOf = (value) => PLAIN.toString.call(value).slice(8, -1);

export class NotJson extends TypeError {}

/** Undefined for undefined. A `NotJson` names the place, as in `name.items[2]`. */
export function valueJson(value, name) {
  try {
    return wellFormedJson(JSON.stringify(value, convertMember));
  } catch (thrown) {
    // Only a value that has failed pays for keeping track of places. A cycle through a Map
    // overflows the stack, since each visit makes a new copy.
    if (thrown instanceof TypeError || thrown instanceof RangeError) findFault(value, name);
    throw thrown;
  }
}

function findFault(value, name) {
  try {
    JSON.stringify(value, namingPlaces(name));
  } catch (thrown) {
    const overflowed = thrown instanceof RangeError && thrown.message.includes("call stack");
    throw overflowed ? new NotJson(`\`${name}\` is nested too deeply`) : thrown;
  }
}

function convertMember(key, member) {
  switch (typeof member) {
    case "number":
      return isSafeInteger(member) ? member : convertNumber(member);
    case "object":
      if (member === null) return this[key] instanceof Date ? refuseValue("an invalid date") : null;
      return getPrototypeOf(member) === PLAIN || isArray(member) ? member : convertObject(member);
    case "bigint":
      return rawJSON(`${member}`);
    case "function":
    case "symbol":
      return refuseValue(`a ${typeof member}`);
    default:
      return member;
  }
}

function convertNumber(number) {
  if (!Number.isFinite(number)) refuseValue(`${number}`);
  // Written out in full, it would pass for an exact integer.
  return Number.isInteger(number) ? rawJSON(number.toExponential()) : number;
}

function convertObject(object) {
  const tag = tagOf(object);
  if (object instanceof Set || (ArrayBuffer.isView(object) && tag !== "DataView")) return [...object];
  if (object instanceof Error) return { name: object.name, message: object.message, ...object };
  if (object instanceof Map) return convertMap(object);
  if (object instanceof Promise) refuseValue("a promise that was not awaited");
  if (["Number", "String", "Boolean", "BigInt"].includes(tag)) return convertMember("", object.valueOf());
  // A class with a name of its own, such as RegExp or Response, keeps its content out of sight.
  if (tag !== "Object" && Object.keys(object).length === 0) refuseValue(`an object of the class ${tag}`);
  return object;
}

function convertMap(map) {
  const copy = Object.create(null);
  for (const [key, member] of map) {
    if (typeof key !== "string") refuseValue("a Map with a key that is not a string");
    copy[key] = member;
  }
  return copy;
}

function refuseValue(what) {
  throw new NotJson(what);
}

function namingPlaces(name) {
  const path = [];
  const visiting = new Set();
  return function (key, member) {
    while (path.length && path.at(-1).copy !== this) visiting.delete(path.pop().member);
    const step = path.length === 0 ? name : isArray(this) ? `[${key}]` : `.${key}`;
    try {
      if (visiting.has(member)) refuseValue("a circular reference");
      const copy = convertMember.call(this, key, member);
      if (typeof copy === "object" && copy !== null) {
        path.push({ step, member, copy });
        visiting.add(member);
      }
      return copy;
    } catch (thrown) {
      if (!(thrown instanceof NotJson)) throw thrown;
      const place = `${path.map((each) => each.step).join("")}${step}`.slice(-256);
      throw new NotJson(`\`${place}\` is ${thrown.message}, which JSON cannot hold`);
    }
  };
}

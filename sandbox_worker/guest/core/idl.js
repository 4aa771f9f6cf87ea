// What Web IDL asks of every web API: how arguments are converted, and what a class looks like.

/** The first argument of a constructor that only the SDK may call. */
export const INTERNAL = Symbol("internal");
/** The method by which `structuredClone` copies an instance. */
export const CLONE = Symbol("clone");

export function requireInternal(key) {
  if (key !== INTERNAL) throw new TypeError("Illegal constructor");
}

export function requireArguments(given, needed) {
  if (given < needed) throw new TypeError(`${needed} argument${needed > 1 ? "s are" : " is"} required`);
}

export function isObject(value) {
  return (typeof value === "object" && value !== null) || typeof value === "function";
}

export function toDictionary(value, name = "the options") {
  if (value === undefined || value === null) return {};
  if (!isObject(value)) throw new TypeError(`${name} must be an object`);
  return value;
}

export function toSequence(value, name, convert = (item) => item) {
  if (!isObject(value) || typeof value[Symbol.iterator] !== "function") {
    throw new TypeError(`${name} must be a list`);
  }
  const items = [];
  for (const item of value) items.push(convert(item));
  return items;
}

/** From a list of pairs, or from an object's own members. */
export function toPairs(init, name, convert) {
  if (!isObject(init)) throw new TypeError(`${name} must be an object or a list of pairs`);
  if ((init[Symbol.iterator] ?? null) === null) {
    const members = new Map();
    for (const key of Reflect.ownKeys(init)) {
      if (Reflect.getOwnPropertyDescriptor(init, key)?.enumerable) members.set(convert(key), convert(init[key]));
    }
    return [...members];
  }
  return toSequence(init, name, (each) => {
    const pair = toSequence(each, `each of ${name}`, convert);
    if (pair.length !== 2) throw new TypeError(`each of ${name} must be a [name, value] pair`);
    return pair;
  });
}

export function toChoice(value, choices, name, Failure = TypeError) {
  const text = `${value}`;
  if (!choices.includes(text)) throw new Failure(`${name} must be one of ${choices.join(", ")}, not ${text}`);
  return text;
}

export function toInteger(value, name, most = Number.MAX_SAFE_INTEGER) {
  const number = Math.trunc(+value);
  if (!(number >= 0 && number <= most)) throw new TypeError(`${name} must be a number from 0 to ${most}`);
  return number + 0;
}

export function wellFormed(value) {
  return `${value}`.toWellFormed();
}

export function isBufferSource(value) {
  return ArrayBuffer.isView(value) || value instanceof ArrayBuffer;
}

/** Give a class its tag, and make its members enumerable. */
export function defineInterface(Class) {
  const { prototype } = Class;
  for (const name of Object.getOwnPropertyNames(prototype)) {
    if (name !== "constructor") Object.defineProperty(prototype, name, { enumerable: true });
  }
  Object.defineProperty(prototype, Symbol.toStringTag, { value: Class.name, configurable: true });
  if (!Object.hasOwn(prototype, CLONE)) Object.defineProperty(prototype, CLONE, { value: null });
}

export function defineConstants(Class, constants) {
  for (const [name, value] of Object.entries(constants)) {
    for (const owner of [Class, Class.prototype]) Object.defineProperty(owner, name, { value, enumerable: true });
  }
}

/** Add `entries`, `keys`, `values` and `forEach`, which see changes made while they iterate. */
export function definePairIteration(Class, pairsOf) {
  const cursors = new WeakMap();
  const iterators = Object.create(Iterator.prototype, {
    [Symbol.toStringTag]: { value: `${Class.name} Iterator`, configurable: true },
  });
  iterators.next = function next() {
    const cursor = cursors.get(this);
    const pair = pairsOf(cursor.owner)[cursor.index];
    if (pair === undefined) return { value: undefined, done: true };
    cursor.index++;
    return { value: cursor.pick(pair), done: false };
  };
  function iterate(owner, pick) {
    const iterator = Object.create(iterators);
    cursors.set(iterator, { owner, pick, index: 0 });
    return iterator;
  }
  const methods = {
    entries() {
      return iterate(this, (pair) => [pair[0], pair[1]]);
    },
    keys() {
      return iterate(this, (pair) => pair[0]);
    },
    values() {
      return iterate(this, (pair) => pair[1]);
    },
    forEach(callback, thisArg = undefined) {
      if (typeof callback !== "function") throw new TypeError("forEach needs a function");
      for (const [name, value] of iterate(this, (pair) => pair)) callback.call(thisArg, value, name, this);
    },
  };
  Object.assign(Class.prototype, methods);
  Object.defineProperty(Class.prototype, Symbol.iterator, {
    value: methods.entries,
    writable: true,
    configurable: true,
  });
}

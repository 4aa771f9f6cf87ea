// What a plugin keeps must read back as it was written, and two names must stay two.

/** `JSON.stringify`, which throws where it would write null for a number. */
export function exactJson(value) {
  let json;
  try {
    json = JSON.stringify(value);
  } catch (thrown) {
    // The engine does not say where a BigInt is.
    if (thrown instanceof TypeError && /bigint/i.test(thrown.message)) JSON.stringify(value, finiteOnly());
    throw thrown;
  }
  if (json?.includes("null")) JSON.stringify(value, finiteOnly());
  return json;
}

function finiteOnly() {
  const holders = [];
  const keys = [];
  return function (key, member) {
    while (holders.length && holders.at(-1) !== this) {
      holders.pop();
      keys.pop();
    }
    if (typeof member === "bigint" || (typeof member === "number" && !Number.isFinite(member))) {
      const place = [...keys, key].slice(1).join(".");
      throw new TypeError(`${place ? `\`${place}\`` : "it"} is ${typeof member === "bigint" ? "a BigInt" : member}`);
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

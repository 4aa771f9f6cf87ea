// A sandbox's entries: its source, a piece of code, or a call of one of its functions.

import { openEntry } from "../core/entry.js";
import { describeThrown, isOutOfMemory } from "../core/errors.js";
import { defineGlobal } from "../core/lazy.js";
import { plugin } from "../core/plugin.js";
import { NotJson, valueJson } from "../core/values.js";
import { api } from "./application.js";

const LISTED_EXPORTS = 32;

// Where the worker leaves a script's promise, or the error that kept it from compiling.
export const compiler = Object.assign(Object.create(null), { script: null, error: null });

let codeRequest = null;
let exported = Object.create(null);

export function becomeSandbox() {
  // As in a plugin's extra worker, its timers end with their entry: no code runs between calls.
  plugin.isSandbox = plugin.extra = true;
  defineGlobal("api", api);
  // The engine converts this as it reports a syntax error, when none of the guest's code may run.
  const { get, set } = Object.getOwnPropertyDescriptor(Error, "stackTraceLimit");
  Object.defineProperty(Error, "stackTraceLimit", {
    get,
    set(limit) {
      Reflect.apply(set, Error, [Number(limit)]);
    },
  });
}

export function openCode(entry, message) {
  codeRequest = message;
  for (const [name, value] of Object.entries(message.variables ?? {})) {
    // One that a script has declared cannot be redefined, only changed.
    const defined =
      Reflect.defineProperty(globalThis, name, { value, writable: true, enumerable: true, configurable: true }) ||
      Reflect.defineProperty(globalThis, name, { value });
    if (!defined) entry.fail({ cause: "threw", message: `TypeError: a variable cannot be named ${name.slice(0, 256)}` });
  }
}

export function runCompiled(outcome) {
  const entry = openEntry;
  const { script, error } = compiler;
  const { isSource, maxBytes } = codeRequest;
  codeRequest = compiler.script = compiler.error = null;
  if (outcome === "module") entry.run(() => import("source.js").then(shareExports));
  else if (outcome === "error") refuseCode(entry, error);
  else if (isSource) entry.run(() => script);
  else entry.run(async () => (await script).value, (result) => boundedJson(entry, result, maxBytes));
}

function refuseCode(entry, error) {
  if (isOutOfMemory(error)) entry.exhausted = true;
  else entry.fail({ ...describeThrown(error), cause: "unparsable" });
}

/** Code that is evaluated later sees them as variables, and may declare its own in their place. */
function shareExports(namespace) {
  exported = namespace;
  for (const name of Object.keys(namespace)) {
    Reflect.defineProperty(globalThis, name, {
      get: () => namespace[name],
      set(value) {
        defineGlobal(name, value);
      },
      configurable: true,
    });
  }
}

export function callExport(entry, { name, args, maxBytes }) {
  entry.run(
    () => {
      const callee = exported[name] ?? globalThis[name];
      if (typeof callee === "function" && callee !== Object.prototype[name]) return Reflect.apply(callee, undefined, args);
      const names = Object.keys(exported).filter((each) => typeof exported[each] === "function");
      entry.fail({ cause: "not_registered", message: names.slice(0, LISTED_EXPORTS).join(", ").slice(0, 1024) });
    },
    (result) => boundedJson(entry, result, maxBytes),
  );
}

function boundedJson(entry, result, maxBytes) {
  try {
    const json = valueJson(result, "result");
    if (json === undefined || json.length <= maxBytes) return json;
  } catch (thrown) {
    if (thrown instanceof NotJson) return entry.fail({ cause: "output_not_json", message: thrown.message });
    throw thrown;
  }
  entry.fail({ cause: "output_too_large", message: "" });
}

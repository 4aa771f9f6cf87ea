// The application's own hooks, events and functions: what plugins import from "hookrun".

import { wellFormedJson } from "../core/bridge.js";
import { toAttachment } from "../core/bytes.js";
import { capability } from "../core/calls.js";
import { openEntry } from "../core/entry.js";
import { isOutOfMemory, Rejection, requireFunction } from "../core/errors.js";
import { exactJson } from "../core/exact.js";
import { plugin } from "../core/plugin.js";
import { valueJson } from "../core/values.js";
import { createSignal } from "../globals/abort.js";

const subscriptions = new Map();
// The supervisor sends settings only when they have changed.
let currentConfig = {};

export function on(name, handler, { priority = 0 } = {}) {
  if (plugin.identity === null) throw new TypeError("on() needs a plugin with a hookrun.json");
  if (openEntry.kind !== "Load") throw new TypeError("on() must be called at the top level");
  if (typeof name !== "string" || !/^[\w.-]{1,128}$/.test(name)) {
    throw new TypeError("on() needs the name of a hook or an event");
  }
  if (subscriptions.has(name)) throw new TypeError(`on("${name}") was called twice`);
  if (!Number.isSafeInteger(priority)) throw new TypeError("`priority` must be a whole number");
  subscriptions.set(name, { handler: requireFunction(handler, "on"), priority });
}

export function reject(reason) {
  throw new Rejection(reason === undefined ? "" : String(reason));
}

export function subscribed() {
  return Object.fromEntries([...subscriptions].map(([name, { priority }]) => [name, priority]));
}

export function runHandler(entry, { hook, input, isEvent, delivery, config }) {
  if (config !== undefined) currentConfig = deeplyFrozen(config);
  const handler = subscriptions.get(hook)?.handler;
  if (handler === undefined) {
    entry.fail({ cause: "not_registered", message: `the plugin never called on("${hook}")` });
    return;
  }
  const signal = (entry.signal = createSignal());
  const context = { config: currentConfig, signal, plugin: plugin.identity.plugin, tenant: plugin.identity.tenant };
  if (isEvent) context.delivery = delivery;
  entry.run(() => handler(input, context), isEvent ? undefined : (answer) => answerJson(entry, answer));
}

function answerJson(entry, answer) {
  try {
    return wellFormedJson(exactJson(answer));
  } catch (thrown) {
    if (isOutOfMemory(thrown)) throw thrown;
    entry.fail({ cause: "output_not_json", message: `its answer is not JSON: ${thrown?.message}`.slice(0, 1024) });
  }
}

/** One call must not change what the next one reads. */
function deeplyFrozen(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(deeplyFrozen);
  return value;
}

const callFunction = capability("api.call", {
  request(name, args) {
    while (args.length && args.at(-1) === undefined) args.pop();
    const json = plugin.isSandbox ? valueJson(args, "arguments") : wellFormedJson(exactJson(args));
    return { args: { name }, data: toAttachment(json) };
  },
  result: (_value, returned) => returned,
});

/** The worker is told no names: during a deploy, each caller may have different functions. */
function functionsUnder(path) {
  return new Proxy(path ? (...args) => callFunction(path, args) : {}, {
    get(_target, word) {
      // Or awaiting or printing `api.orders` would call it.
      if (typeof word !== "string" || word === "then" || word === "toJSON") return undefined;
      return functionsUnder(path ? `${path}.${word}` : word);
    },
  });
}

export const api = functionsUnder("");

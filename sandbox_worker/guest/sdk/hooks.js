// The four hooks, and the context that each is handed.

import { SETTINGS } from "../core/bridge.js";
import { ABORTED, coded, OUTPUT_INVALID, requireFunction } from "../core/errors.js";
import { createSignal } from "../globals/abort.js";
import { effectJson, Metadata } from "./metadata.js";

const hookHandlers = new Map();

function registrar(hook) {
  return (handler) => void hookHandlers.set(hook, requireFunction(handler, `hooks.${hook}`));
}

export const hooks = Object.freeze({
  beforeCreate: registrar("beforeCreate"),
  beforeFinalize: registrar("beforeFinalize"),
  afterComplete: registrar("afterComplete"),
  onError: registrar("onError"),
});

export function registeredHooks() {
  return [...hookHandlers.keys()];
}

export function runPreHook(entry, hook, { context, metadata: snapshot }) {
  const metadata = new Metadata(snapshot);
  const patches = [];
  context.metadata = metadata.writable(() => requireRunning(entry));
  context.update = (patch) => {
    requireRunning(entry);
    if (patches.length >= SETTINGS.patches) {
      throw coded(OUTPUT_INVALID, `ctx.update was called more than ${SETTINGS.patches} times`);
    }
    const json = effectJson(patch, "the argument of ctx.update", SETTINGS.messageBytes);
    if (json[0] !== "{") throw coded(OUTPUT_INVALID, "ctx.update needs an object");
    patches.push(json);
  };
  runHook(entry, hook, context, () => `{"patches":[${patches}],"metadata":[${metadata.operations()}]}`);
}

export function runPostHook(entry, { hook, event, metadata }) {
  event.taskId = event.task.id;
  event.metadata = new Metadata(metadata).readable();
  runHook(entry, hook, event);
}

function runHook(entry, hook, context, renderEffects) {
  const handler = hookHandlers.get(hook);
  if (handler === undefined) {
    entry.fail({ cause: "not_registered", message: `the plugin never called hooks.${hook}` });
    return;
  }
  context.schemaVersion = 1;
  context.invocationId = entry.id;
  context.signal = entry.signal = createSignal();
  entry.run(() => handler(context), renderEffects);
}

/** An effect that could no longer count must not look as if it had. */
function requireRunning(entry) {
  if (entry.refusal !== null) throw coded(ABORTED, entry.refusal);
  if (entry.outcome !== null) throw coded(ABORTED, "the hook has already returned");
}

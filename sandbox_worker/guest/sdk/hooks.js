// The host's hooks, and the context that each is handed.

import { SETTINGS } from "../core/bridge.js";
import { ABORTED, coded, OUTPUT_INVALID, requireFunction } from "../core/errors.js";
import { createSignal } from "../globals/abort.js";
import { effectJson, Metadata } from "./metadata.js";

const hookHandlers = new Map();

export const hooks = {};

export function offerHooks(names) {
  for (const hook of names) {
    hooks[hook] = (handler) => void hookHandlers.set(hook, requireFunction(handler, `hooks.${hook}`));
  }
  Object.freeze(hooks);
}

export function registeredHooks() {
  return [...hookHandlers.keys()];
}

export function runHook(entry, { hook, input: context, metadata: snapshot = {}, isEvent }) {
  const handler = hookHandlers.get(hook);
  if (handler === undefined) {
    entry.fail({ cause: "not_registered", message: `the plugin never called hooks.${hook}` });
    return;
  }
  const metadata = new Metadata(snapshot);
  const renderEffects = isEvent ? readOnly(context, metadata) : changeable(entry, context, metadata);
  context.schemaVersion = 1;
  context.invocationId = entry.id;
  context.signal = entry.signal = createSignal();
  // Always a promise, so that an effect made in a job that the handler queued still counts.
  entry.run(() => Promise.resolve(handler(context)), renderEffects);
}

function readOnly(event, metadata) {
  event.taskId = event.task?.id;
  event.metadata = metadata.readable();
}

/** Returns the function that gives what the handler changed, as JSON. */
function changeable(entry, context, metadata) {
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
  return () => `{"patches":[${patches}],"metadata":[${metadata.operations()}]}`;
}

/** An effect that could no longer count must not look as if it had. */
function requireRunning(entry) {
  if (entry.refusal !== null) throw coded(ABORTED, entry.refusal);
  if (entry.outcome !== null) throw coded(ABORTED, "the hook has already returned");
}

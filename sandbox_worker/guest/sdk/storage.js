import { toAttachment } from "../core/bytes.js";
import { capability, namespace } from "../core/calls.js";
import { coded, isOutOfMemory } from "../core/errors.js";
import { exactJson, exactName } from "../core/exact.js";
import { plugin } from "../core/plugin.js";

const OVER_QUOTA = { requestTooLarge: "plugin.storage.quota_exceeded" };

const byStorageKey = (key) => ({ args: { key: exactName(key, "`key`") } });

function storageWrite(args, value) {
  exactName(args.key, "`key`");
  let json;
  let reason = `it is ${typeof value}`;
  try {
    // A Motrix plugin may count on JSON's own rules.
    json = plugin.identity ? exactJson(value) : JSON.stringify(value);
  } catch (thrown) {
    if (isOutOfMemory(thrown)) throw thrown;
    reason = thrown?.message;
  }
  if (json === undefined) {
    throw coded("plugin.storage.value_not_serializable", `only JSON can be stored: ${reason}`);
  }
  return { args, data: toAttachment(json), json };
}

export const storage = namespace("storage", {
  get: capability("storage.get", {
    request: byStorageKey,
    // A small value may come in the reply itself.
    result: (reply, value = reply.value) => ({ value, version: reply.version }),
  }),
  set: capability("storage.set", {
    request: (key, value) => storageWrite({ key }, value),
    codes: OVER_QUOTA,
    finishesAlone: true,
  }),
  compareAndSet: capability("storage.compareAndSet", {
    request: (key, expectedVersion, value) => storageWrite({ key, expectedVersion }, value),
    result: ({ version }, _data, { json }) => ({ value: JSON.parse(json), version }),
    codes: OVER_QUOTA,
    finishesAlone: true,
  }),
  delete: capability("storage.delete", {
    request: byStorageKey,
    result() {},
    finishesAlone: true,
  }),
  keys: capability("storage.keys", {
    request: (prefix) => ({ args: { prefix: exactName(prefix, "`prefix`") } }),
    result: (_value, keys) => keys,
  }),
});

import { capability } from "../core/calls.js";
import { Handlers } from "../core/handlers.js";
import { guarded } from "./log.js";

const configHandlers = new Handlers("config.onChange");
const byKey = { request: (key) => ({ args: { key } }), result: (reply) => reply.value };

export const config = Object.freeze({
  available: true,
  get: capability("config.get", byKey),
  getRaw: capability("config.getRaw", byKey),
  getAll: capability("config.getAll", { request: () => ({}), result: (reply) => reply.value }),
  onChange: (handler) => configHandlers.add(handler),
});

export function announceConfig(entry, message) {
  const changes = message.changes.map(({ key, oldValue, newValue }) => ({ key, oldValue, newValue }));
  entry.run(async () => {
    for (const handler of configHandlers.list()) await guarded("config.onChange", handler, changes);
  });
}

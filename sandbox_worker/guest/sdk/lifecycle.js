import { Handlers } from "../core/handlers.js";

const lifecycleHandlers = {
  activate: new Handlers("lifecycle.onActivate"),
  deactivate: new Handlers("lifecycle.onDeactivate"),
};

export const lifecycle = Object.freeze({
  available: true,
  onActivate: (handler) => ({ dispose: lifecycleHandlers.activate.add(handler) }),
  onDeactivate: (handler) => ({ dispose: lifecycleHandlers.deactivate.add(handler) }),
});

export function hasActivateHandler() {
  return lifecycleHandlers.activate.list().length > 0;
}

/** In order, each awaited. The first failure stops the rest. */
export function runLifecycle(entry, { event }) {
  entry.run(async () => {
    for (const handler of lifecycleHandlers[event].list()) await handler();
  });
}

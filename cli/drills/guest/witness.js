// Tells the outside world of each delivery, having first marked it in its own storage.

import { commands, hooks, storage } from "motrix:plugin-api";

const { PLUGIN } = globalThis;

function tell(id, message) {
  return commands.execute("app.drill.note", { id, message, version: PLUGIN.version });
}

async function witness({ delivery, task, filePath, error }) {
  const tried = (await storage.get(delivery.id)).value;
  await storage.set(delivery.id, true);
  if (task.id === "refused" || (task.id === "refused-once" && !tried)) throw new Error("not now");
  await tell(delivery.id, { delivery, task, filePath, error });
}

hooks.afterComplete(witness);
hooks.onError(witness);
commands.register(`${PLUGIN.id}.run`, async (args) => {
  if (args?.key) await tell(args.key, args);
  return { version: PLUGIN.version, stored: await storage.keys() };
});

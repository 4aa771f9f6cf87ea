// What the cluster drill runs on every node.

import { api, on, storage } from "hookrun";

on("drill.happened", (payload, { delivery }) => api.note(delivery.id, payload));

// Adds one, unless another node was quicker. Its result is the value that it stored, or else 0.
on("drill.count", async () => {
  const { value = 0, version } = await storage.get("count");
  try {
    await storage.compareAndSet("count", version, value + 1);
    return value + 1;
  } catch (error) {
    if (error.code !== "plugin.storage.cas_mismatch") throw error;
    return 0;
  }
});

// This one file is the plugin: there is nothing to build.
// A hook runs only if motrix-plugin.json declares it, as does a permission.

import { config, hooks, log } from "motrix:plugin-api";

hooks.beforeFinalize(async (ctx) => {
  const folder = await config.get("folder");
  const name = ctx.filePath.split("/").pop();
  ctx.update({ filePath: `${ctx.task.saveDir}/${folder}/${name}` });
  return ctx;
});

hooks.afterComplete(async (ctx) => {
  log.info("done", { name: ctx.task.name, bytes: ctx.task.totalBytes });
});

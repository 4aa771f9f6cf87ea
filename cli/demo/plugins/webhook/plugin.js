import { config, hooks, http } from "motrix:plugin-api";

hooks.afterComplete(async (ctx) => {
  const data = { delivery: ctx.delivery.id, path: ctx.filePath };
  await http.post(await config.get("url"), { type: "json", data });
});

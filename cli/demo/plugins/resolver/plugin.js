import { hooks, http } from "motrix:plugin-api";

hooks.beforeCreate(async (ctx) => {
  const page = await http.get(ctx.sourceUrl, { responseType: "json" });
  ctx.update({ uris: [new URL(page.body.file, ctx.sourceUrl).href] });
  return ctx;
});

import { hooks } from "motrix:plugin-api";

hooks.beforeFinalize((ctx) => {
  const name = ctx.targetFilePath.split("/").pop();
  const title = name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
  ctx.update({ filePath: `${ctx.task.saveDir}/Reports/${title}` });
  return ctx;
});

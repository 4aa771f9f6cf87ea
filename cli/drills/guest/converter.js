// Puts a 16-bit copy of a sound in the download's place.

import { ffmpeg, hooks } from "motrix:plugin-api";

hooks.beforeFinalize(async (ctx) => {
  const output = `${ctx.task.saveDir}/clip.wav`;
  await ffmpeg.extractAudio({ input: ctx.inputFilePath, output, codec: "wav" }).result;
  ctx.update({ filePath: output });
});

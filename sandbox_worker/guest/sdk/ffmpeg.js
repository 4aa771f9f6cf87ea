// A launcher returns its handle at once. Behind it is one call that lasts as long as the job.

import { capability, namespace } from "../core/calls.js";
import { plugin } from "../core/plugin.js";
import { abortSignal, createSignal } from "../globals/abort.js";

let lastJobNumber = 0;

const pollJob = capability("ffmpeg.progress", { request: (job, signal) => ({ args: { job }, signal }) });

function launcher(name, optionNames) {
  const names = [...optionNames, "output", "timeoutMs", "expectedDurationMs"];
  const launch = capability(`ffmpeg.${name}`, {
    request: (job, options, signal) => ({
      args: { job, ...Object.fromEntries(names.map((option) => [option, options[option]])) },
      signal,
    }),
    codes: { cancelled: "plugin.ffmpeg.exit_nonzero" },
  });
  return (options) => startJob(launch, options);
}

function startJob(launch, options) {
  const id = `ffmpeg-${++lastJobNumber}`;
  // Aborted when the job is over, for whatever reason, which also cancels any poll.
  const over = createSignal();
  let finalReport;
  let lastReport;

  const result = (async () => {
    try {
      const { outputPath, progress } = await launch(id, options, over);
      finalReport = progress;
      return { outputPath };
    } finally {
      abortSignal(over, "the job has ended");
    }
  })();

  async function pollProgress() {
    let report;
    try {
      if (!over.aborted) report = await pollJob(id, over);
    } catch {
      // `result` says why. Waiting for it keeps a refused poll from being repeated.
      await result.catch(() => {});
    }
    if (!report && JSON.stringify(finalReport) !== JSON.stringify(lastReport)) report = finalReport;
    if (report) lastReport = report;
    return report ?? null;
  }

  async function* reports() {
    for (;;) {
      const wasOver = over.aborted;
      const report = await pollProgress();
      if (report) yield report;
      if (wasOver) return;
    }
  }

  return {
    id,
    result,
    progress: { [Symbol.asyncIterator]: reports },
    pollProgress,
    abort() {
      // The plugin asked for this rejection, so it need not handle it.
      result.catch(() => {});
      abortSignal(over, "the job was aborted");
    },
  };
}

export const ffmpeg = namespace("ffmpeg", {
  get version() {
    return plugin.versions.ffmpeg;
  },
  probe: capability("ffmpeg.probe", { request: ({ path }) => ({ args: { path } }) }),
  transcode: launcher("transcode", ["input", "videoCodec", "audioCodec"]),
  extractAudio: launcher("extractAudio", ["input", "codec"]),
  mergeStreams: launcher("mergeStreams", ["videoInput", "audioInput"]),
  generateThumbnail: launcher("generateThumbnail", ["input", "timestampSec", "width", "height"]),
});

// Files episodes and films in their libraries, each with its subtitles, by what their names say.

import { commands, config, hooks, plan } from "motrix:plugin-api";
import { NOT_RECOGNISED, decide, warnedIfVideo } from "./deciding.js";
import { ALREADY_HELD, admission } from "./holdings.js";
import { checkLayout } from "./layouts.js";

hooks.beforeFinalize(async () => {
  // What an earlier plugin decided stands, but for the place beside its archive that an unpacked file has.
  const isOpen = ({ archive, decision }) =>
    !decision?.leave && (!decision?.path || (archive !== undefined && !decision.library));
  const decisions = await decide((await plan.files()).filter(isOpen), await config.getAll(), await admission());
  const filesAny = decisions.some(({ to }) => to);
  // A second copy of what the library has is not worth unpacking.
  const wantsUnpacked = !filesAny && !decisions.some(({ rule }) => rule === ALREADY_HELD);
  await plan.decide(
    (filesAny ? decisions : warnedIfVideo(decisions)).flatMap(({ file: { id, decision }, library, to, replaces, rule, warning }) => {
      if (to) return { file: id, library, path: to, replaces, rule };
      if (decision?.path) {
        const isKept = wantsUnpacked || rule === NOT_RECOGNISED;
        if (!isKept) return { file: id, leave: true, rule, warning };
        return warning ? { ...decision, rule, warning } : [];
      }
      // With nothing to file it only remarks, so that a later plugin's rule can still take the download.
      if (decision && !warning) return filesAny ? { ...decision, leave: true } : [];
      return { file: id, leave: filesAny, rule, warning };
    }),
  );
});

commands.register("hookrun.library.preview", async ({ files: paths }) => {
  const files = paths.map((path) => ({ path, size: 0 }));
  const decisions = await decide(files, await config.getAll());
  return files.map(({ path }, index) => {
    const { library = null, to = null, rule = "no video" } = decisions[index] ?? {};
    return { file: path, library, path: to, rule };
  });
});

commands.register("hookrun.library.checkSettings", (settings) =>
  ["episodeLayout", "filmLayout"].flatMap((key) => {
    try {
      if (key in settings) checkLayout(settings[key], key === "filmLayout");
      return [];
    } catch (error) {
      return [`\`${key}\`: ${error.message}`];
    }
  }),
);

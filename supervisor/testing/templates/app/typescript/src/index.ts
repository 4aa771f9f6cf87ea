// `npm run build` bundles this into dist/plugin.js.
// hookrun.d.ts lists the application's hooks, events and functions.

import { log, on } from "hookrun";

on("__ENTRY__", (input, { config }) => {
  log.info(config.greeting, { input });
  // __HINT__
});

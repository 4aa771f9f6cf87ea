// This one file is the plugin: there is nothing to build.
// hookrun.d.ts lists the application's hooks, events and functions.

import { log, on } from "hookrun";

on("__ENTRY__", (input, { config }) => {
  log.info(config.greeting, { input });
  // __HINT__
});

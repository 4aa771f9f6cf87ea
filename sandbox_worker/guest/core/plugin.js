// What the supervisor has said about this plugin and its host: the `Load` message, kept current.

export const plugin = {
  filename: "",
  // No code of the plugin's is on a later line, and all of the SDK's is.
  lastLine: 0,
  hasSourceMap: false,
  app: {},
  locale: { language: "", dir: "ltr", messages: {} },
  available: [],
  versions: {},
  // Its id and its tenant, if it is written for the "hookrun" module.
  identity: null,
  // Another of its workers runs its background timers.
  extra: false,
  // There is no plugin, only code that the application passes in.
  isSandbox: false,
};

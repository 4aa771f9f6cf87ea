// What the supervisor has said about this plugin and its host: the `Load` message, kept current.

export const plugin = {
  filename: "",
  app: {},
  locale: { language: "", dir: "ltr", messages: {} },
  available: [],
  versions: {},
};

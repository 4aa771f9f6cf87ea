// What the supervisor has said about this plugin and its host: the `Load` message, kept current.

import { openEntry } from "./entry.js";

export const plugin = {
  filename: "",
  app: {},
  locale: { language: "", dir: "ltr", messages: {} },
  available: [],
  ffmpegVersion: undefined,
};

/** Finish a namespace whose `available` flag the supervisor decides. */
export function namespace(name, members) {
  Object.defineProperty(members, "available", {
    get: () => plugin.available.includes(name) && (openEntry.available?.includes(name) ?? true),
    enumerable: true,
  });
  return Object.freeze(members);
}

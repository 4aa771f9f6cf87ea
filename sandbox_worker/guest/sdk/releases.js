import { capability, namespace } from "../core/calls.js";

const NAMES_PER_CALL = 250;

const parseSome = capability("releases.parse", {
  request: (names, options) => ({ args: { names, type: options?.type } }),
  result: (_value, found) => found,
});

export const releases = namespace("releases", {
  async parse(names, options) {
    if (!Array.isArray(names) || names.length <= NAMES_PER_CALL) return parseSome(names, options);
    const found = [];
    while (found.length < names.length) {
      found.push(...(await parseSome(names.slice(found.length, found.length + NAMES_PER_CALL), options)));
    }
    return found;
  },
});

export const archives = namespace("archives", {
  unpack: capability("archives.unpack", {
    request: (parts, options) => ({ args: { parts: [parts].flat(), encoding: options?.encoding } }),
  }),
});

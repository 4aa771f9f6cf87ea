import { toAttachment } from "../core/bytes.js";
import { capability, namespace } from "../core/calls.js";
import { exactName } from "../core/exact.js";
import { TextDecoder } from "../globals/text.js";

const exactPath = (path) => exactName(path, "a path");
const byPath = (path) => ({ args: { path: exactPath(path) } });
const CHANGES_FILES = { result() {}, finishesAlone: true };

function isText(encoding) {
  if (/^utf-?8$/i.test(encoding)) return true;
  if ((encoding ?? "binary") === "binary") return false;
  throw new TypeError('`encoding` must be "utf8" or "binary"');
}

export const storageFiles = namespace("fs.storage", {
  read: capability("fs.storage.read", {
    request: (path, options) => ({ ...byPath(path), asText: isText(options?.encoding) }),
    result: (_value, bytes, { asText }) => (asText ? new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes) : bytes),
  }),
  write: capability("fs.storage.write", {
    request: (path, data, options) => ({
      args: { path: exactPath(path), overwrite: options?.overwrite },
      data: toAttachment(data, "`data` that is not a string"),
    }),
    ...CHANGES_FILES,
  }),
  delete: capability("fs.storage.delete", { request: byPath, ...CHANGES_FILES }),
  rename: capability("fs.storage.rename", {
    request: (source, target, options) => ({
      args: { source: exactPath(source), target: exactPath(target), overwrite: options?.overwrite },
    }),
    ...CHANGES_FILES,
  }),
  exists: capability("fs.storage.exists", { request: byPath }),
  stat: capability("fs.storage.stat", {
    request: byPath,
    result: (stat) => ({ ...stat, mtimeMs: stat.mtime }),
  }),
  mkdir: capability("fs.storage.mkdir", {
    request: (path, options) => ({ args: { path: exactPath(path), recursive: options?.recursive } }),
    ...CHANGES_FILES,
  }),
});

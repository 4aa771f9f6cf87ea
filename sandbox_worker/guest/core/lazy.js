// The files under web/ are compiled when a plugin first touches one of their names, so that a plugin
// pays, in time and memory, only for those that it uses.

import { ask } from "./bridge.js";
import { plugin } from "./plugin.js";

// oxlint-disable-next-line no-eval -- only our own files go through it
const evaluateScript = globalThis.eval;
const webModules = Object.create(null);
let sharedNames;

/** The linker calls this with all that those files import from the rest of the SDK. */
export function shareWithWebModules(names) {
  sharedNames = names;
}

/** The exports of a file, by its path under web/. */
export function webModule(path) {
  if (!(path in webModules)) {
    const script = ask("web.link", path, Object.keys(webModules));
    // Lines past the plugin's own are left out of its stack traces.
    evaluateScript(String("\n".repeat(plugin.lastLine) + script))(webModules, sharedNames);
  }
  return webModules[path];
}

export function defineGlobal(name, value, owner = globalThis) {
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

/** A property that becomes the export of the same name when it is first read. */
export function defineLazily(owner, name, path) {
  Object.defineProperty(owner, name, {
    get() {
      const value = webModule(path)[name];
      // A frozen owner keeps this getter.
      Reflect.defineProperty(owner, name, { value, writable: true });
      return value;
    },
    set(value) {
      defineGlobal(name, value, this ?? owner);
    },
    configurable: true,
  });
}

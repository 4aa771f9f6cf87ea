import { plugin } from "../core/plugin.js";

export const app = Object.freeze({
  available: true,
  get version() {
    return plugin.app.version;
  },
  get platform() {
    return plugin.app.platform;
  },
  get runtime() {
    return plugin.app.runtime;
  },
  get arch() {
    return plugin.app.arch;
  },
  get locale() {
    return plugin.locale.language;
  },
});

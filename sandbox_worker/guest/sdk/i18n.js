import { Handlers } from "../core/handlers.js";
import { plugin } from "../core/plugin.js";
import { guarded } from "./log.js";

const PLACEHOLDER = /\{\{\s*([^{}\s]+)\s*\}\}/g;
const localeHandlers = new Handlers("i18n.on");

export const i18n = Object.freeze({
  get language() {
    return plugin.locale.language;
  },
  get dir() {
    return plugin.locale.dir;
  },
  t(key, params) {
    // The supervisor has already laid the locale's messages over those of en-US.
    const { messages } = plugin.locale;
    const text = Object.hasOwn(messages, key) ? messages[key] : String(key);
    if (!params) return text;
    return text.replace(PLACEHOLDER, (_, name) => (Object.hasOwn(params, name) ? (params[name] ?? "") : ""));
  },
  on(event, handler) {
    if (event !== "change") throw new TypeError('i18n.on knows only the event "change"');
    return localeHandlers.add(handler);
  },
});

export function changeLocale(entry, { locale }) {
  const handlers = locale.language === plugin.locale.language ? [] : localeHandlers.list();
  plugin.locale = locale;
  entry.run(async () => {
    for (const handler of handlers) await guarded("i18n.on", handler, locale.language);
  });
}

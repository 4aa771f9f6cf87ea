// Media types, as the MIME Sniffing standard parses and writes them.

import { TOKEN, trimHttpSpace } from "./headers.js";

const PARAMETER = /;[\t\n\r ]*([^;=]*)(?:=(?:"((?:[^"\\]|\\.?)*)"?[^;]*|([^;]*)))?/gsy;
const LIST_ITEM = /(?:[^",]|"(?:[^"\\]|\\.?)*"?)+/gs;

/** `{essence, parameters}`, or null. */
export function parseMime(input) {
  const [, type, subtype, rest] = /^([^/]*)\/([^;]*)(.*)$/s.exec(trimHttpSpace(input)) ?? [];
  if (type === undefined || !TOKEN.test(type) || !TOKEN.test(trimEnd(subtype))) return null;
  const parameters = new Map();
  for (const [, name, quoted, bare = ""] of rest.matchAll(PARAMETER)) {
    const value = quoted?.replace(/\\(.)/gs, "$1") ?? (trimEnd(bare) || null);
    const key = name.toLowerCase();
    if (value !== null && TOKEN.test(name) && /^[\t -~\x80-\xff]*$/.test(value) && !parameters.has(key)) {
      parameters.set(key, value);
    }
  }
  return { essence: `${type}/${trimEnd(subtype)}`.toLowerCase(), parameters };
}

/** The last type that a `Content-Type` lists, or null. */
export function mimeOf(headers) {
  let found = null;
  for (const item of headers.get("content-type")?.match(LIST_ITEM) ?? []) {
    const mime = parseMime(item);
    if (mime === null || mime.essence === "*/*") continue;
    const charset = mime.essence === found?.essence ? found.parameters.get("charset") : undefined;
    if (charset !== undefined && !mime.parameters.has("charset")) mime.parameters.set("charset", charset);
    found = mime;
  }
  return found;
}

export function mimeText({ essence, parameters }) {
  const written = (value) => (TOKEN.test(value) ? value : `"${value.replace(/["\\]/g, "\\$&")}"`);
  return [essence, ...[...parameters].map(([name, value]) => `${name}=${written(value)}`)].join(";");
}

function trimEnd(text) {
  return trimHttpSpace(`.${text}`).slice(1);
}

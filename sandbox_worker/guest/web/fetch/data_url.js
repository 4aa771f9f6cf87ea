// `data:` URLs, which need no network and no permission.

import { encodeUtf8 } from "../../globals/text.js";
import { mimeText, parseMime } from "./mime.js";

/** `{bytes, type}` for a normalised URL without its fragment. */
export function readDataUrl(url) {
  const [, label, encoded] = /^data:([^,]*),(.*)$/s.exec(url) ?? [];
  if (label === undefined) throw new TypeError("a data: URL needs a comma before its data");
  const [, type, base64] = /^(.*?)(; *base64)?$/is.exec(label.trim());
  const text = encoded.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  const mime = parseMime(type.startsWith(";") ? `text/plain${type}` : type);
  return {
    bytes: base64 ? fromBase64(text) : fromLatin1(text),
    type: mime ? mimeText(mime) : "text/plain;charset=US-ASCII",
  };
}

function fromLatin1(text) {
  return /[\x80-\xff]/.test(text) ? Uint8Array.from(text, (letter) => letter.charCodeAt(0)) : encodeUtf8(text);
}

function fromBase64(text) {
  try {
    return Uint8Array.fromBase64(text);
  } catch (thrown) {
    throw thrown instanceof SyntaxError ? new TypeError("the data: URL is not valid base64") : thrown;
  }
}

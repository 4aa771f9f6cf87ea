// A `FormData` as a body, and back.

import { ask } from "../../core/bridge.js";
import { concatenated } from "../../core/bytes.js";
import { URLSearchParams } from "../../globals/search_params.js";
import { decodeUtf8, encodeUtf8 } from "../../globals/text.js";
import { bytesOfBlob, File } from "../blob.js";
import { FormData } from "./form_data.js";

const DISPOSITION_PARAMETER = /;\s*([\w*]+)\s*=\s*(?:"([^"]*)"|([^;\s]*))/g;

export function encodeMultipart(form) {
  const boundary = `----hookrun${Uint8Array.fromBase64(ask("random", 16)).toHex()}`;
  const crlf = (text) => text.replace(/\r\n?|\n/g, "\r\n");
  const quoted = (text) => `"${text.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const pieces = [];
  for (const [name, value] of form) {
    const start = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(crlf(name))}`;
    if (typeof value === "string") {
      pieces.push(encodeUtf8(`${start}\r\n\r\n${crlf(value)}\r\n`));
    } else {
      const type = value.type || "application/octet-stream";
      const head = `${start}; filename=${quoted(value.name)}\r\nContent-Type: ${type}\r\n\r\n`;
      pieces.push(encodeUtf8(head), bytesOfBlob(value), encodeUtf8("\r\n"));
    }
  }
  pieces.push(encodeUtf8(`--${boundary}--\r\n`));
  return { bytes: concatenated(pieces), type: `multipart/form-data; boundary=${boundary}` };
}

export function decodeForm(bytes, mime) {
  const form = new FormData();
  if (mime?.essence === "application/x-www-form-urlencoded") {
    // The first `?` is dropped, and it must not be the body's own.
    for (const [name, value] of new URLSearchParams(`?${asText(bytes)}`)) form.append(name, value);
  } else if (mime?.essence === "multipart/form-data" && mime.parameters.has("boundary")) {
    for (const part of partsOf(bytes, mime.parameters.get("boundary"))) form.append(...decodePart(part));
  } else {
    throw new TypeError("the body is not a form, going by its Content-Type");
  }
  return form;
}

function* partsOf(bytes, boundary) {
  const delimiter = encodeUtf8(`\r\n--${boundary}`);
  // The first has no line before it to end.
  const opensAtOnce = find(bytes.subarray(0, delimiter.length), delimiter.subarray(2), 0) === 0;
  let at = opensAtOnce ? delimiter.length - 2 : indexOf(bytes, delimiter, 0) + delimiter.length;
  while (asText(bytes.subarray(at, at + 2)) !== "--") {
    const end = indexOf(bytes, delimiter, at);
    yield bytes.subarray(at, end);
    at = end + delimiter.length;
  }
}

function decodePart(part) {
  const split = indexOf(part, encodeUtf8("\r\n\r\n"), 0);
  const [head, content] = [asText(part.subarray(0, split)), part.subarray(split + 4)];
  const disposition = /\r\ncontent-disposition:[ \t]*form-data([^\r\n]*)/i.exec(head)?.[1] ?? "";
  const given = new Map();
  for (const [, key, quoted, bare] of disposition.matchAll(DISPOSITION_PARAMETER)) {
    given.set(key.toLowerCase(), (quoted ?? bare).replace(/%(0a|0d|22)/gi, decodeURIComponent));
  }
  if (!given.has("name")) throw new TypeError("a part of the form has no name");
  if (!given.has("filename")) return [given.get("name"), asText(content)];
  const type = /\r\ncontent-type:([^\r\n]*)/i.exec(head)?.[1].trim() ?? "text/plain";
  return [given.get("name"), new File([content], given.get("filename"), { type })];
}

function find(bytes, wanted, from) {
  for (let at = bytes.indexOf(wanted[0], from); at >= 0; at = bytes.indexOf(wanted[0], at + 1)) {
    if (wanted.every((byte, index) => bytes[at + index] === byte)) return at;
  }
  return -1;
}

function indexOf(bytes, wanted, from) {
  const at = find(bytes, wanted, from);
  if (at < 0) throw new TypeError("the multipart body is cut short or malformed");
  return at;
}

function asText(bytes) {
  return decodeUtf8(bytes, { ignoreBOM: true });
}

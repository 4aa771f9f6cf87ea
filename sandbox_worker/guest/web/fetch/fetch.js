// `fetch`. The supervisor makes the request, as it does for `http`, and answers with the whole body.

import { ask } from "../../core/bridge.js";
import { toAttachment } from "../../core/bytes.js";
import { capability, refuseAtTopLevel } from "../../core/calls.js";
import { coded, isOutOfMemory } from "../../core/errors.js";
import { requireArguments } from "../../core/idl.js";
import { webModule } from "../../core/lazy.js";
import { URL } from "../../globals/url.js";
import { readSpool, writeSpool } from "../spool.js";
import { Body } from "./body.js";
import { Headers } from "./headers.js";
import { Request, stateOfRequest } from "./request.js";
import { sealedResponse, STATUSES_WITHOUT_BODY } from "./response.js";

const NETWORK = "plugin.http.network";
const TOO_LARGE = "plugin.http.response_too_large";
const FORMATS = new Map([
  ["gzip", "gzip"],
  ["x-gzip", "gzip"],
  ["deflate", "deflate"],
]);
// More layers than any server uses, each of which may expand to the limit.
const MOST_ENCODINGS = 3;

const send = capability("http.fetch", {
  request: (args, bytes, signal) => ({ args, data: bytes ? toAttachment(bytes) : undefined, signal }),
  result: (reply, bytes) => ({ ...reply, bytes }),
  codes: { cancelled: "plugin.http.aborted", replyTooLarge: TOO_LARGE },
});

export async function fetch(input, init = undefined) {
  requireArguments(arguments.length, 1);
  // Made now, while the plugin's line is on the stack.
  const failure = new TypeError();
  const request = stateOfRequest(new Request(input, init));
  const { signal, body } = request;
  if (signal?.aborted) {
    body?.cancel(signal.reason);
    throw signal.reason;
  }
  const url = request.url.split("#")[0];
  const isData = url.startsWith("data:");
  if (!isData) refuseAtTopLevel("fetch");
  const bytes = body && !isData && (await readUnlessAborted(body, signal));
  try {
    const reply = isData ? dataReply(url) : await send(argumentsOf(request, url), bytes, signal);
    return await respond(request, reply);
  } catch (thrown) {
    signal?.throwIfAborted();
    throw typeof thrown?.code === "string" ? asTypeError(thrown, failure) : thrown;
  }
}

async function readUnlessAborted(body, signal) {
  const cancel = () => body.cancel(signal.reason);
  signal?.addEventListener("abort", cancel);
  try {
    return await body.read(true);
  } finally {
    signal?.removeEventListener("abort", cancel);
  }
}

function argumentsOf({ method, headers, redirect, credentials, cache, referrer }, url) {
  const sent = new Headers(headers);
  const defaults = {
    accept: "*/*",
    "accept-encoding": sent.has("range") ? "identity" : "gzip, deflate",
    "user-agent": "hookrun",
  };
  if (cache === "no-cache") defaults["cache-control"] = "max-age=0";
  if (["no-store", "reload"].includes(cache)) defaults["cache-control"] = defaults.pragma = "no-cache";
  if (referrer.startsWith("http")) {
    defaults.referer = Object.assign(new URL(referrer), { username: "", password: "", hash: "" }).href;
  }
  for (const [name, value] of Object.entries(defaults)) if (!sent.has(name)) sent.set(name, value);
  return {
    url,
    method,
    headers: [...sent].map(([name, value]) => ({ name, value })),
    redirect,
    cookies: credentials === "include" ? "jar" : "none",
  };
}

function dataReply(url) {
  const { bytes, type } = webModule("fetch/data_url.js").readDataUrl(url);
  const headers = [{ name: "content-type", value: type }];
  return { status: 200, statusText: "OK", headers, finalUrl: url, redirected: false, bytes };
}

async function respond({ method, signal, integrity }, reply) {
  const { status, statusText, finalUrl, redirected, bodyLimit } = reply;
  const headers = new Headers(reply.headers.map(({ name, value }) => [name, value]));
  const { bytes, fault } = decoded(reply.bytes, headers.get("content-encoding"), bodyLimit);
  if (integrity) await checkIntegrity(bytes, integrity);
  const body = method === "HEAD" || STATUSES_WITHOUT_BODY.includes(status) ? null : new Body({ bytes });
  if (body) {
    body.check = () => {
      signal?.throwIfAborted();
      if (fault) throw Object.assign(new TypeError(fault), { code: NETWORK });
    };
  }
  return sealedResponse({ type: "basic", url: finalUrl, redirected, status, statusText, headers, body });
}

/** The body without its encodings, or the `fault` that reading it will report. */
function decoded(received, encodings, limit) {
  const names = encodings?.toLowerCase().match(/[^\s,]+/g) ?? [];
  const unreadable = (why) => ({ bytes: new Uint8Array(0), fault: `the response's body ${why}` });
  if (received.length === 0) return { bytes: received };
  if (names.includes("br") || names.includes("zstd") || names.length > MOST_ENCODINGS) {
    return unreadable(`is encoded as ${encodings}; only gzip and deflate can be decoded`);
  }
  // Anything else there is a mistake, such as a charset, and leaves the body as it is.
  const formats = names.filter((name) => name !== "identity").map((name) => FORMATS.get(name));
  if (formats.length === 0 || formats.includes(undefined)) return { bytes: received };
  try {
    writeSpool(received);
    received.buffer.transfer(0);
    const size = ask("zlib.expand", formats.reverse(), limit);
    if (size === null) return unreadable(`is not valid ${encodings}`);
    if (size > limit) throw coded(TOO_LARGE, `the response expands to more than the limit of ${limit} bytes`);
    return { bytes: readSpool(size) };
  } catch (thrown) {
    if (!isOutOfMemory(thrown)) throw thrown;
    throw coded(TOO_LARGE, "the response does not fit in the plugin's heap once it is expanded");
  }
}

/** Only the strongest kind of digest that is listed counts. */
async function checkIntegrity(bytes, integrity) {
  const listed = [...integrity.matchAll(/(?:^|\s)sha(256|384|512)-([\w+/-]*)/gi)];
  if (listed.length === 0) return;
  const bits = Math.max(...listed.map((each) => each[1]));
  const digest = await webModule("crypto/subtle.js").subtle.digest(`SHA-${bits}`, bytes);
  const found = ["base64", "base64url"].map((alphabet) =>
    new Uint8Array(digest).toBase64({ alphabet, omitPadding: true }),
  );
  if (!listed.some((each) => found.includes(each[2]))) throw coded(NETWORK, "the response does not match `integrity`");
}

function asTypeError(cause, error) {
  Object.defineProperty(error, "cause", { value: cause, writable: true, configurable: true });
  // Libraries retry on these exact words, so they are kept for what a retry may mend.
  const mayPass = [NETWORK, "plugin.http.timeout"].includes(cause.code);
  const why = cause.message.replace("http.fetch: ", "").replace("http.fetch", "it");
  return coded(cause.code, mayPass ? "fetch failed" : `fetch failed: ${why}`, error);
}

import { toJson } from "../core/bridge.js";
import { toAttachment } from "../core/bytes.js";
import { capability, namespace } from "../core/calls.js";

function headerPairs(headers) {
  if (typeof headers !== "object") throw new TypeError("`headers` must be a list or an object");
  // A `Headers` or a `Map` has no members of its own, and gives pairs.
  if (!(Symbol.iterator in headers)) return Object.entries(headers);
  return Array.from(headers, (each) => (Array.isArray(each) ? each : [each.name, each.value]));
}

/** By lower-case name, so that the last duplicate wins. */
function headersByName(headers) {
  const byName = new Map();
  for (const [name, value] of headerPairs(headers ?? {})) {
    if (typeof name !== "string") throw new TypeError("each header needs a `name`");
    if (value !== undefined) byName.set(name.toLowerCase(), typeof value === "number" ? `${value}` : value);
  }
  return byName;
}

function encodeBody(body, headers) {
  if (body === undefined || body === null) return undefined;
  if (body.type === "json") {
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return toAttachment(toJson(body.data) ?? "null");
  }
  const data = body.type === "string" || body.type === "bytes" ? body.data : body;
  return toAttachment(data, "a `body` that is not a string or {type, data}");
}

function httpRequest(options) {
  const { url, method, responseType, timeoutMs, maxBodyBytes, redirect, cookies, range, proxy } = options;
  const headers = headersByName(options.headers);
  const data = encodeBody(options.body, headers);
  const args = {
    url,
    method: typeof method === "string" ? method.toUpperCase() : method,
    headers: [...headers].map(([name, value]) => ({ name, value })),
    responseType,
    // JSON has no Infinity, and the supervisor clamps both.
    timeoutMs: timeoutMs === Infinity ? Number.MAX_SAFE_INTEGER : timeoutMs,
    maxBodyBytes: maxBodyBytes === Infinity ? Number.MAX_SAFE_INTEGER : maxBodyBytes,
    redirect,
    cookies,
    range: range && { start: range.start, end: range.end },
    proxy,
  };
  return { args, data, signal: options.signal };
}

function httpMethod(toOptions) {
  return capability("http.request", {
    request: (...args) => httpRequest(toOptions(...args)),
    result(response, body) {
      response.body = body;
      return response;
    },
    codes: { cancelled: "plugin.http.aborted", replyTooLarge: "plugin.http.response_too_large" },
  });
}

function shorthand(method, url, options, body) {
  return { ...options, method, url, body, responseType: options?.responseType ?? "text" };
}

export const http = namespace("http", {
  request: httpMethod((options) => options),
  get: httpMethod((url, options) => shorthand("GET", url, options, options?.body)),
  post: httpMethod((url, body, options) => shorthand("POST", url, options, body)),
});

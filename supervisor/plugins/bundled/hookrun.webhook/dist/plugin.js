// Posts the end of each task to its targets. A throw is all it takes: the host retries the delivery.

import { commands, config, crypto, hooks, http, storage } from "motrix:plugin-api";

// Each is just short of the host's deadline, so that the error names the server.
const HOOK_TIMEOUT_MS = 25_000;
const COMMAND_TIMEOUT_MS = 8_000;
const JSON_TYPE = "application/json";
const FORM_HEADER = /^content-type:\s*application\/x-www-form-urlencoded/i;
const DISCORD_CHARACTERS = 2000;
const SLACK_CHARACTERS = 3000;
// Of a value in a header. An error's message can be longer than any server would take there.
const HEADER_CHARACTERS = 2000;
// Emphasis, links, mentions and emoji anywhere, and list marks at the start of a line.
const DISCORD_MARKUP = /[\\*_~`|<>[\]#@:]|(?<=\n *)[-+]|(?<=\n *\d+)\./g;
const PLACEHOLDER = /\{(\w+)\}/g;
const MOST_TARGETS = 32;
// More than the host keeps of one plugin's deliveries, finished or not.
const MOST_REMEMBERED = 6000;

// A content type and a body. A download's name shows as it is spelled, and pings nobody.
const FORMATS = {
  json: (event, { template }) => [JSON_TYPE, JSON.stringify(template ? filledJson(template, event) : event)],
  text: (event, { template, headers = {} }) => {
    const isForm = Object.entries(headers).some((pair) => FORM_HEADER.test(pair.join(":")));
    return ["text/plain; charset=utf-8", sentence(event, template, isForm ? encodeURIComponent : undefined)];
  },
  slack: (event, { template }) => {
    const escaped = sentence(event, template).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    const text = escaped.slice(0, SLACK_CHARACTERS).replace(/&\w*$/, "").toWellFormed();
    // Only in a block are links and :emoji: left alone. `text` is for the notification.
    const blocks = [{ type: "section", text: { type: "plain_text", text, emoji: false } }];
    return [JSON_TYPE, JSON.stringify({ text, mrkdwn: false, blocks })];
  },
  discord: (event, { template }) => {
    const escape = (text) => text.slice(0, DISCORD_CHARACTERS).replace(DISCORD_MARKUP, "\\$&");
    const content = sentence(event, template, escape).slice(0, DISCORD_CHARACTERS).toWellFormed();
    return [JSON_TYPE, JSON.stringify({ content, allowed_mentions: { parse: [] } })];
  },
  none: () => [],
};

hooks.afterComplete(report);
hooks.onError(report);

commands.register("hookrun.webhook.test", async () => {
  const settings = await config.getAll();
  const posts = targetsOf(settings).map((target) => post(testEvent(), target, COMMAND_TIMEOUT_MS));
  const statuses = await allAccepted(posts);
  return { status: statuses[0], statuses: statuses.length > 1 ? statuses : undefined };
});

commands.register("hookrun.webhook.checkSettings", ({ targets = [], url, secret, authorization }) => {
  if (targets.length > MOST_TARGETS) return [`\`targets\` may hold ${MOST_TARGETS} at most`];
  const listed = targets.flatMap((target, index) => problemsOf(target, `targets[${index}].`));
  return [...problemsOf({ url, secret, authorization }, ""), ...listed];
});

function problemsOf(target, place) {
  return Object.entries(CHECKS).flatMap(([key, check]) => {
    try {
      if (target[key] !== undefined) check(target[key], target);
      return [];
    } catch (error) {
      return [`\`${place}${key}\`: ${error.message}`];
    }
  });
}

/** Each throws if the target could never be posted to as it is written. */
const CHECKS = {
  url: (url) => refuse(!URL.canParse(url), "its host or port is malformed"),
  secret: keyOf,
  authorization: (value) => refuse(/\p{Cc}/u.test(value), "it holds a line break or a control character"),
  headers: (headers) => {
    for (const [name, value] of Object.entries(headers)) {
      refuse(!/^[\w!#$%&'*+.^`|~-]+$/.test(name), "a header's name is one word, without a colon");
      refuse(/\p{Cc}/u.test(value), `${name} holds a line break or a control character`);
      filled(value, testEvent());
    }
  },
  method: (method, target) => refuse(method === "GET" && formatOf(target) !== "none", "a GET has no body"),
  template: (template, target) => {
    const format = formatOf(target);
    refuse(format === "none", "nothing would use it, since there is no body");
    if (format === "json") {
      refuse(typeof template !== "object" || !template, "for the format json it must be an object or a list");
    } else {
      refuse(typeof template !== "string", `for the format ${format} it must be text`);
      refuse(/^[\s[]*\{\s*"/.test(template), "write JSON as an object and not as text, so that names are escaped");
    }
    FORMATS[format](testEvent(), target);
  },
  events: (events) => refuse(events.length === 0, "it is empty; leave it out to post every ending"),
  categories: (categories) => refuse(categories.length === 0, "it is empty; leave it out to post every category"),
  match: expression,
};

function refuse(isWrong, problem) {
  if (isWrong) throw new Error(problem);
}

async function report({ task, filePath, delivery, error }) {
  const settings = await config.getAll();
  const outcome = error ? "failed" : "completed";
  const event = {
    type: `task.${outcome}`,
    id: delivery.id,
    timestamp: new Date(delivery.occurredAt).toISOString(),
    data: {
      taskId: task.id,
      taskType: task.type,
      name: task.name,
      path: filePath || null,
      saveDir: task.saveDir,
      bytes: task.totalBytes,
      files: task.fileCount,
      category: task.category,
      infoHash: task.infoHash,
      error: error ? { code: error.code, message: error.message } : null,
    },
  };
  const targets = targetsOf(settings).filter((target) => wants(target, outcome, event.data));
  if (settings.targets?.length) await postOnceEach(event, targets);
  else await allAccepted(targets.map((target) => post(event, target, HOOK_TIMEOUT_MS)));
}

/** The settings outside `targets` describe one more. */
function targetsOf({ targets = [], ...first }) {
  const all = [...(first.url ? [first] : []), ...targets.map((each, index) => ({ ...each, index }))];
  refuse(all.length === 0, "it has no URL yet: run `hookctl plugins config hookrun.webhook url=...`");
  return all;
}

function wants({ events, categories, match }, outcome, { category, path, name }) {
  const folded = (text) => text.normalize("NFC").trim().toLowerCase();
  return (
    (events?.includes(outcome) ?? true) &&
    (categories?.map(folded).includes(folded(category ?? "")) ?? true) &&
    expression(match ?? "").test((path ?? name ?? "").normalize("NFC"))
  );
}

function expression(match) {
  return new RegExp(match.normalize("NFC"), /\\[pPu]\{/.test(match) ? "iu" : "i");
}

/** All at once, so that one which hangs delays no other. Each acceptance is stored as it comes. */
async function postOnceEach(event, targets) {
  const key = `${event.timestamp} ${event.id}`;
  const earlier = (await storage.get(key)).value ?? [];
  const accepted = [...earlier];
  const posts = targets.map(async (target) => {
    const mark = await markOf(target, event);
    if (earlier.includes(mark)) return;
    await post(event, target, HOOK_TIMEOUT_MS);
    accepted.push(mark);
    await storage.set(key, accepted);
  });
  try {
    await allAccepted(posts);
  } catch (error) {
    // A dead letter that is never replayed would keep its key for good.
    const oldest = (await storage.keys()).sort().slice(0, -MOST_REMEMBERED);
    await Promise.all(oldest.map((each) => storage.delete(each)));
    throw error;
  }
  if (accepted.length > 0) await storage.delete(key);
}

/**
 * By what it is sent and not by its place, since the list may be edited between attempts. Two accounts
 * at one URL may differ in nothing but their credentials.
 */
async function markOf({ url, secret, authorization, method, format, template, headers = {} }, event) {
  const sent = JSON.stringify([url, secret, authorization, method, format, template, Object.entries(headers).sort()]);
  return (await crypto.hmac("sha256", event.id, sent)).toHex().slice(0, 16);
}

async function allAccepted(posts) {
  const outcomes = await Promise.allSettled(posts);
  const errors = outcomes.filter(({ status }) => status === "rejected").map(({ reason }) => reason);
  if (errors.length === 0) return outcomes.map(({ value }) => value);
  const message = errors.map((error) => error.message).join("; ");
  const retryAfterMs = Math.max(...errors.map((error) => error.retryAfterMs || 0));
  throw Object.assign(new Error(message), { code: errors[0].code, retryAfterMs });
}

function testEvent() {
  const id = `test-${crypto.randomBytes(8).toHex()}`;
  return { type: "test", id, timestamp: new Date().toISOString(), data: {} };
}

function sentence(event, template, escape = (text) => text) {
  if (template) return filled(template, event, escape);
  const { type, data } = event;
  if (type === "test") return "A test from hookrun.";
  const name = escape(data.name || `task ${data.taskId}`);
  if (data.error) return `Failed: ${name}: ${escape(data.error.message)}`;
  const folder = folderElsewhere(data);
  return folder ? `Downloaded: ${name}, in ${escape(folder)}` : `Downloaded: ${name}`;
}

/** A plugin is not told a task's warnings, so only its place tells what reached a library from what did not. */
function folderElsewhere({ path, saveDir }) {
  if (!path || `${path}/`.startsWith(saveDir.replace(/\/*$/, "/"))) return null;
  return path.slice(0, path.lastIndexOf("/"));
}

function filled(template, event, escape = (text) => text) {
  const { type, id, timestamp, data } = event;
  const { taskId, taskType, name, path, saveDir, bytes, files, category, infoHash, error } = data;
  const facts = { type, id, timestamp, taskId, taskType, name, path, saveDir, bytes, files, category, infoHash };
  const values = { ...facts, error: error?.message, errorCode: error?.code, message: sentence(event) };
  return template.replace(PLACEHOLDER, (_, key) => {
    refuse(
      !Object.hasOwn(values, key),
      `there is no placeholder "${key}"; there are ${Object.keys(values).join(", ")}`,
    );
    return escape(`${values[key] ?? ""}`);
  });
}

function filledJson(template, event) {
  return JSON.parse(JSON.stringify(template), (_, value) => (typeof value === "string" ? filled(value, event) : value));
}

function formatOf({ format, template, method }) {
  return format ?? (method === "GET" ? "none" : typeof template === "string" ? "text" : "json");
}

async function post(event, target, timeoutMs) {
  const { url, secret, authorization, method = "POST", index } = target;
  const [contentType, body] = FORMATS[formatOf(target)](event, target);
  const sentAt = Math.floor(Date.now() / 1000);
  const headers = {
    "content-type": contentType,
    "user-agent": "hookrun.webhook",
    "idempotency-key": event.id,
    "webhook-id": event.id,
    "webhook-timestamp": `${sentAt}`,
    "webhook-signature": secret ? await sign(secret, `${event.id}.${sentAt}.${body ?? ""}`) : undefined,
    authorization: authorization || undefined,
  };
  const oneLine = (text) => text.slice(0, HEADER_CHARACTERS).replace(/\p{Cc}/gu, " ");
  for (const [name, value] of Object.entries(target.headers ?? {})) {
    headers[name.toLowerCase()] = filled(value, event, oneLine).trim();
  }
  try {
    // A redirect would hand the signed event to a place that the operator never named.
    // The status is the whole answer: no body, however long or broken, may cause a second post.
    const answer = await http.request({
      url,
      method,
      body,
      headers,
      timeoutMs,
      redirect: "manual",
      responseType: "none",
    });
    if (answer.status >= 200 && answer.status <= 299) return answer.status;
    const error = new Error(`${new URL(url).host} answered ${answer.status}`);
    throw Object.assign(error, { retryAfterMs: retryAfterMs(answer.headers) });
  } catch (error) {
    if (index !== undefined) error.message = `targets[${index}]: ${error.message}`;
    throw error;
  }
}

/** `Retry-After` is seconds, or a date by the receiver's clock. NaN if it is absent or neither. */
function retryAfterMs(headers) {
  const header = (wanted) => headers.find(({ name }) => name === wanted)?.value ?? "";
  const wait = header("retry-after");
  if (/^\d+(\.\d+)?$/.test(wait)) return wait * 1000;
  return Date.parse(wait) - (Date.parse(header("date")) || Date.now());
}

async function sign(secret, content) {
  return `v1,${(await crypto.hmac("sha256", keyOf(secret), content)).toBase64()}`;
}

function keyOf(secret) {
  return secret.startsWith("whsec_") ? Uint8Array.fromBase64(secret.slice("whsec_".length)) : secret;
}

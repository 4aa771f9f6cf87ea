// Posts the end of each task to a URL. A throw is all it takes: the host retries the delivery.

import { commands, config, crypto, hooks, http } from "motrix:plugin-api";

// Each is just short of the host's deadline, so that the error names the server.
const HOOK_TIMEOUT_MS = 25_000;
const COMMAND_TIMEOUT_MS = 8_000;
const JSON_TYPE = "application/json";
const DISCORD_CHARACTERS = 2000;
const SLACK_CHARACTERS = 3000;
// Emphasis, links, mentions and emoji anywhere, and list marks at the start of a line.
const DISCORD_MARKUP = /[\\*_~`|<>[\]#@:]|(?<=\n *)[-+]|(?<=\n *\d+)\./g;

// A content type and a body. A download's name shows as it is spelled, and pings nobody.
const FORMATS = {
  json: (event) => [JSON_TYPE, JSON.stringify(event)],
  text: (event) => ["text/plain; charset=utf-8", sentence(event)],
  slack: (event) => {
    const escaped = sentence(event).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    const text = escaped.slice(0, SLACK_CHARACTERS).replace(/&\w*$/, "").toWellFormed();
    // Only in a block are links and :emoji: left alone. `text` is for the notification.
    const blocks = [{ type: "section", text: { type: "plain_text", text, emoji: false } }];
    return [JSON_TYPE, JSON.stringify({ text, mrkdwn: false, blocks })];
  },
  discord: (event) => {
    const escaped = sentence(event, (text) => text.slice(0, DISCORD_CHARACTERS).replace(DISCORD_MARKUP, "\\$&"));
    const content = escaped.slice(0, DISCORD_CHARACTERS).toWellFormed();
    return [JSON_TYPE, JSON.stringify({ content, allowed_mentions: { parse: [] } })];
  },
};

hooks.afterComplete(report);
hooks.onError(report);

commands.register("hookrun.webhook.test", async () => {
  const id = `test-${crypto.randomBytes(8).toHex()}`;
  const event = { type: "test", id, timestamp: new Date().toISOString(), data: {} };
  return { status: await post(event, await config.getAll(), COMMAND_TIMEOUT_MS) };
});

async function report({ task, filePath, delivery, error }) {
  const settings = await config.getAll();
  const outcome = error ? "failed" : "completed";
  if (!settings.events.includes(outcome)) return;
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
  await post(event, settings, HOOK_TIMEOUT_MS);
}

function sentence({ type, data }, escape = (text) => text) {
  if (type === "test") return "A test from hookrun.";
  const name = escape(data.name || `task ${data.taskId}`);
  return data.error ? `Failed: ${name}: ${escape(data.error.message)}` : `Downloaded: ${name}`;
}

async function post(event, { url, secret, authorization, format }, timeoutMs) {
  if (!url) throw new Error("it has no URL yet: run `hookctl plugins config hookrun.webhook url=...`");
  const [contentType, body] = FORMATS[format](event);
  const sentAt = Math.floor(Date.now() / 1000);
  const headers = {
    "content-type": contentType,
    "user-agent": "hookrun.webhook",
    "idempotency-key": event.id,
    "webhook-id": event.id,
    "webhook-timestamp": `${sentAt}`,
    "webhook-signature": secret ? await sign(secret, `${event.id}.${sentAt}.${body}`) : undefined,
    authorization: authorization || undefined,
  };
  // A redirect would hand the signed event to a place that the operator never named.
  // The status is the whole answer: no body, however long or broken, may cause a second post.
  const answer = await http.post(url, body, { headers, timeoutMs, redirect: "manual", responseType: "none" });
  if (answer.status >= 200 && answer.status <= 299) return answer.status;
  const error = new Error(`${new URL(url).host} answered ${answer.status}`);
  throw Object.assign(error, { retryAfterMs: retryAfterMs(answer.headers) });
}

/** `Retry-After` is seconds, or a date by the receiver's clock. NaN if it is absent or neither. */
function retryAfterMs(headers) {
  const header = (wanted) => headers.find(({ name }) => name === wanted)?.value ?? "";
  const wait = header("retry-after");
  if (/^\d+(\.\d+)?$/.test(wait)) return wait * 1000;
  return Date.parse(wait) - (Date.parse(header("date")) || Date.now());
}

async function sign(secret, content) {
  const key = secret.startsWith("whsec_") ? Uint8Array.fromBase64(secret.slice("whsec_".length)) : secret;
  return `v1,${(await crypto.hmac("sha256", key, content)).toBase64()}`;
}

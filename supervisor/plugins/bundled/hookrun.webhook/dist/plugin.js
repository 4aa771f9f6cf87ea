// Posts the end of each task to a URL. A throw is all it takes: the host retries the delivery.

import { commands, config, crypto, hooks, http } from "motrix:plugin-api";

// Each is just short of the host's deadline, so that the error names the server.
const HOOK_TIMEOUT_MS = 25_000;
const COMMAND_TIMEOUT_MS = 8_000;
const JSON_TYPE = "application/json";
const DISCORD_CHARACTERS = 2000;

// A content type and a body. A download's name must not be able to mention or ping anyone.
const FORMATS = {
  json: (event) => [JSON_TYPE, JSON.stringify(event)],
  text: (event) => ["text/plain; charset=utf-8", sentence(event)],
  slack: (event) => {
    const text = sentence(event).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    return [JSON_TYPE, JSON.stringify({ text, mrkdwn: false })];
  },
  discord: (event) => {
    const content = sentence(event).slice(0, DISCORD_CHARACTERS).toWellFormed();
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

function sentence({ type, data }) {
  if (type === "test") return "A test from hookrun.";
  const name = data.name || `task ${data.taskId}`;
  return data.error ? `Failed: ${name}: ${data.error.message}` : `Downloaded: ${name}`;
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
  const { status } = await http.post(url, body, { headers, timeoutMs, redirect: "manual", responseType: "bytes" });
  if (status < 200 || status > 299) throw new Error(`${new URL(url).host} answered ${status}`);
  return status;
}

async function sign(secret, content) {
  const key = secret.startsWith("whsec_") ? Uint8Array.fromBase64(secret.slice("whsec_".length)) : secret;
  return `v1,${(await crypto.hmac("sha256", key, content)).toBase64()}`;
}

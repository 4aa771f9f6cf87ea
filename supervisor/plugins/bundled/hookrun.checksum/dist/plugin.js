// Records each download's digest, and fails the task if it is not the expected one.

import { config, fs, hooks, log } from "motrix:plugin-api";

const ALGORITHM_BY_DIGITS = { 40: "sha1", 64: "sha256", 128: "sha512" };

hooks.beforeFinalize(async (ctx) => {
  const settings = await config.getAll();
  const expected = ctx.metadata.has("expected") ? parse(ctx.metadata.get("expected")) : null;
  if (expected === null && settings.required) {
    throw refusal("checksum.missing", "no checksum was given, and the setting `required` is on");
  }
  const algorithm = expected?.algorithm ?? settings.algorithm;
  const digest = await digestOfFile(algorithm);
  if (expected !== null && digest !== expected.digest) {
    const found = digest === null ? "the download is a folder, which has none" : `found ${digest}`;
    throw refusal("checksum.mismatch", `checksum mismatch: expected ${algorithm} ${expected.digest}, ${found}`);
  }
  if (digest !== null) {
    ctx.metadata.set(algorithm, digest);
    log.info(expected === null ? "recorded" : "verified", { [algorithm]: digest });
  }
  return ctx;
});

async function digestOfFile(algorithm) {
  try {
    return await fs.task.computeHash(algorithm);
  } catch (error) {
    if (error.code === "plugin.fs.not_a_file") return null;
    throw error;
  }
}

function parse(expected) {
  const [, named, digest = ""] = /^(?:sha-?(\d+)[:=])?([0-9a-f]+)$/.exec(`${expected}`.trim().toLowerCase()) ?? [];
  const algorithm = ALGORITHM_BY_DIGITS[digest.length];
  if (algorithm === undefined || (named && `sha${named}` !== algorithm)) {
    throw refusal("checksum.invalid", "`expected` must be a SHA-1, SHA-256 or SHA-512 digest in hexadecimal");
  }
  return { algorithm, digest };
}

function refusal(code, message) {
  return Object.assign(new Error(message), { code });
}

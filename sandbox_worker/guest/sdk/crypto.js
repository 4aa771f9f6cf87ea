import { ask, SETTINGS } from "../core/bridge.js";
import { toAttachment, toBase64 } from "../core/bytes.js";
import { capability, refuseAtTopLevel } from "../core/calls.js";
import { BAD_ARGS, coded } from "../core/errors.js";

function bytesMethod(method, request) {
  return capability(method, { request, result: (_value, bytes) => bytes });
}

export const crypto = Object.freeze({
  available: true,
  hash: bytesMethod("crypto.hash", (algorithm, data) => ({
    args: { algorithm },
    data: toAttachment(data, "`data`"),
  })),
  hmac: bytesMethod("crypto.hmac", (algorithm, key, data) => ({
    args: { algorithm, key: toBase64(key, "`key`") },
    data: toAttachment(data, "`data`"),
  })),
  aes: bytesMethod("crypto.aes", ({ mode, op, key, iv, aad, data }) => ({
    args: {
      mode,
      op,
      key: toBase64(key, "`key`"),
      iv: toBase64(iv, "`iv`"),
      aad: aad === undefined ? undefined : toBase64(aad, "`aad`"),
    },
    data: toAttachment(data, "`data`"),
  })),
  randomBytes(count) {
    refuseAtTopLevel("crypto.randomBytes");
    if (!Number.isInteger(count) || count < 1 || count > SETTINGS.randomBytes) {
      throw coded(BAD_ARGS, `crypto.randomBytes needs an integer from 1 to ${SETTINGS.randomBytes}`);
    }
    return Uint8Array.fromBase64(ask("random", count));
  },
});

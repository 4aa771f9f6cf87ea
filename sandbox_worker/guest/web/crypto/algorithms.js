// Which algorithms there are, what each can do, and the parameters that it takes for that.

import { ask } from "../../core/bridge.js";
import { toBytes } from "../../core/bytes.js";
import { isBufferSource, isObject, toInteger } from "../../core/idl.js";

export function failure(name, message) {
  return new DOMException(message, name);
}

/** Have the worker's cryptography do something. It answers `[value]`, or `[null, name, message]`. */
export function compute(operation, ...args) {
  const [value, name, message] = ask("subtle", operation, ...args);
  if (name) throw failure(name, message);
  return value;
}

export function requireBytes(value, name) {
  if (!isBufferSource(value)) throw new TypeError(`${name} must be an ArrayBuffer or a view of one`);
  return toBytes(value);
}

const bytes = (value, name) => requireBytes(value, name).toBase64();
const upTo = (most) => (value, name) => toInteger(value, name, most);
const [octet, short, long] = [0xff, 0xffff, 0xffffffff].map(upTo);
const text = (value) => `${value}`;
const hash = (value) => normalize(value, "digest").name;
const key = (value) => value;

function bigInteger(value, name) {
  if (!(value instanceof Uint8Array)) throw new TypeError(`${name} must be a Uint8Array`);
  return value.toHex();
}

const SIGNING = { private: ["sign"], public: ["verify"] };
const ENCRYPTING = { private: ["decrypt", "unwrapKey"], public: ["encrypt", "wrapKey"] };
const AGREEING = { private: ["deriveKey", "deriveBits"], public: [] };
const CIPHER = ["encrypt", "decrypt", "wrapKey", "unwrapKey"];

const DIGEST = { digest: {} };
const AES = { family: "aes", generate: { length: short }, import: {}, length: { length: short } };
const RSA = { family: "rsa", generate: { hash, modulusLength: long, publicExponent: bigInteger }, import: { hash } };
const EC = { family: "ec", generate: { namedCurve: text }, import: { namedCurve: text } };
const OKP = { family: "okp", generate: {}, import: {} };
const KDF = { family: "kdf", usages: { secret: ["deriveKey", "deriveBits"] }, import: {}, length: {} };
const HMAC_KEY = { hash, "length?": long };

// By operation, its parameters. A name that ends in `?` is optional.
export const ALGORITHMS = {
  "SHA-1": DIGEST,
  "SHA-256": DIGEST,
  "SHA-384": DIGEST,
  "SHA-512": DIGEST,
  HMAC: {
    family: "hmac",
    usages: { secret: ["sign", "verify"] },
    generate: HMAC_KEY,
    import: HMAC_KEY,
    length: HMAC_KEY,
    sign: {},
  },
  "AES-GCM": {
    ...AES,
    usages: { secret: CIPHER },
    encrypt: { "additionalData?": bytes, iv: bytes, "tagLength?": octet },
  },
  "AES-CBC": { ...AES, usages: { secret: CIPHER }, encrypt: { iv: bytes } },
  "AES-CTR": { ...AES, usages: { secret: CIPHER }, encrypt: { counter: bytes, length: octet } },
  "AES-KW": { ...AES, usages: { secret: ["wrapKey", "unwrapKey"] }, wrap: {} },
  "RSASSA-PKCS1-v1_5": { ...RSA, usages: SIGNING, sign: {} },
  "RSA-PSS": { ...RSA, usages: SIGNING, sign: { saltLength: long } },
  "RSA-OAEP": { ...RSA, usages: ENCRYPTING, encrypt: { "label?": bytes } },
  ECDSA: { ...EC, usages: SIGNING, sign: { hash } },
  ECDH: { ...EC, usages: AGREEING, derive: { public: key } },
  Ed25519: { ...OKP, usages: SIGNING, sign: {} },
  X25519: { ...OKP, usages: AGREEING, derive: { public: key } },
  HKDF: { ...KDF, derive: { hash, info: bytes, salt: bytes } },
  PBKDF2: { ...KDF, derive: { hash, iterations: long, salt: bytes } },
};

const NAMES = new Map(Object.keys(ALGORITHMS).map((name) => [name.toUpperCase(), name]));

/** The parameters for the first of `operations` that the algorithm has: bytes as base64, a hash by name. */
export function normalize(algorithm, ...operations) {
  const given = isObject(algorithm) ? algorithm : { name: algorithm };
  const asked = given.name;
  if (asked === undefined) throw new TypeError("an algorithm needs a `name`");
  const name = NAMES.get(`${asked}`.replace(/[a-z]+/g, (letters) => letters.toUpperCase()));
  const members = operations.map((operation) => ALGORITHMS[name]?.[operation]).find((found) => found);
  if (!members) throw failure("NotSupportedError", `the algorithm ${asked} is not supported for this`);
  const parameters = { name };
  for (const [entry, convert] of Object.entries(members)) {
    const member = entry.replace("?", "");
    const value = given[member];
    if (value !== undefined) parameters[member] = convert(value, `\`${member}\``);
    else if (member === entry) throw new TypeError(`${name} needs \`${member}\``);
  }
  return parameters;
}

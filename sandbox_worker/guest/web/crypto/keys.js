// `CryptoKey`, and the making, importing and exporting of one.
//
// A key's `material` is base64: of a secret's bytes, a public key's SPKI or a private key's PKCS #8.

import { ask } from "../../core/bridge.js";
import { CLONE, defineInterface, INTERNAL, isObject, requireInternal, toChoice, toSequence } from "../../core/idl.js";
import { ALGORITHMS, compute, failure, requireBytes } from "./algorithms.js";

const USAGES = ["encrypt", "decrypt", "sign", "verify", "deriveKey", "deriveBits", "wrapKey", "unwrapKey"];
const CURVES = ["P-256", "P-384", "P-521"];
const AES_BITS = [128, 192, 256];
const MOST_HMAC_BITS = 8 * 1024 * 1024;
const BASE64URL = { alphabet: "base64url", omitPadding: true };
const JWK_TYPES = { aes: "oct", hmac: "oct", rsa: "RSA", ec: "EC", okp: "OKP" };
const JWK_MEMBERS = ["alg", "crv", "d", "dp", "dq", "e", "k", "kty", "n", "p", "q", "qi", "use", "x", "y"];

/** `{type, extractable, usages, material}`, with the algorithm's `name` and its other members. */
export let stateOfKey;

export class CryptoKey {
  #state;
  // The plugin may change these, so nothing here reads them.
  #algorithm;
  #usages;

  constructor(key, state) {
    requireInternal(key);
    this.#state = state;
  }

  static {
    stateOfKey = (key) => {
      if (!isObject(key) || !(#state in key)) throw new TypeError("a CryptoKey is needed");
      return key.#state;
    };
  }

  get type() {
    return this.#state.type;
  }

  get extractable() {
    return this.#state.extractable;
  }

  get algorithm() {
    const { name, modulusLength, publicExponent, namedCurve, hash, length } = this.#state;
    return (this.#algorithm ??= {
      name,
      ...(modulusLength && { modulusLength, publicExponent: Uint8Array.fromHex(publicExponent) }),
      ...(namedCurve && { namedCurve }),
      ...(hash && { hash: { name: hash } }),
      ...(length && { length }),
    });
  }

  get usages() {
    return (this.#usages ??= [...this.#state.usages]);
  }

  [CLONE]() {
    return new CryptoKey(INTERNAL, this.#state);
  }
}

defineInterface(CryptoKey);

export function toUsages(usages) {
  const given = toSequence(usages, "the usages", (usage) => toChoice(usage, USAGES, "a usage"));
  return USAGES.filter((usage) => given.includes(usage));
}

export function toFormat(format) {
  return toChoice(format, ["raw", "spki", "pkcs8", "jwk"], "the format");
}

function checkUsages(name, usages, ...types) {
  const allowed = types.flatMap((type) => ALGORITHMS[name].usages[type] ?? []);
  const wrong = usages.find((usage) => !allowed.includes(usage));
  if (wrong) throw failure("SyntaxError", `this ${name} key cannot be used to ${wrong}`);
}

function makeKey(state) {
  if (state.type !== "public" && state.usages.length === 0) throw failure("SyntaxError", "the key needs a usage");
  return new CryptoKey(INTERNAL, state);
}

function checkCurve({ namedCurve }) {
  if (namedCurve !== undefined && !CURVES.includes(namedCurve)) {
    throw failure("NotSupportedError", `\`namedCurve\` must be one of ${CURVES.join(", ")}`);
  }
}

/** The bits that a secret key of this kind has, or null if it may have any. */
export function keyLength({ name, hash, length }) {
  const { family } = ALGORITHMS[name];
  if (family === "aes" && !AES_BITS.includes(length))
    throw failure("OperationError", "`length` must be 128, 192 or 256");
  if (length === 0 || length > MOST_HMAC_BITS) {
    throw failure("OperationError", `\`length\` must be from 1 to ${MOST_HMAC_BITS}`);
  }
  return length ?? (family === "hmac" ? (["SHA-1", "SHA-256"].includes(hash) ? 512 : 1024) : null);
}

export function generateKey(parameters, extractable, usages) {
  const { name } = parameters;
  const allowed = ALGORITHMS[name].usages;
  checkUsages(name, usages, "secret", "private", "public");
  checkCurve(parameters);
  if (allowed.secret) {
    const length = keyLength(parameters);
    const material = ask("random", Math.ceil(length / 8));
    return makeKey({ ...parameters, length, type: "secret", extractable, usages, material });
  }
  const only = (type) => ({ ...parameters, type, usages: usages.filter((usage) => allowed[type].includes(usage)) });
  // Before the work, which for RSA is long.
  makeKey(only("private"));
  const [privateHalf, publicHalf] = compute("generate", parameters);
  return {
    publicKey: makeKey({ ...only("public"), extractable: true, ...publicHalf }),
    privateKey: makeKey({ ...only("private"), extractable, ...privateHalf }),
  };
}

export function importKey(format, data, parameters, extractable, usages) {
  const { name } = parameters;
  const { family, usages: allowed } = ALGORITHMS[name];
  const given = format === "jwk" ? toJwk(data) : requireBytes(data, "the key");
  const formats = { kdf: ["raw"], aes: ["raw", "jwk"], hmac: ["raw", "jwk"], rsa: ["spki", "pkcs8", "jwk"] }[family];
  if (formats?.includes(format) === false) throw failure("NotSupportedError", `${name} has no ${format} form`);
  const isPrivate = format === "pkcs8" || (format === "jwk" && given.d !== undefined);
  const type = allowed.secret ? "secret" : isPrivate ? "private" : "public";
  checkCurve(parameters);
  checkUsages(name, usages, type);
  if (family === "kdf" && extractable) throw failure("SyntaxError", `a ${name} key cannot be extractable`);
  const found = allowed.secret
    ? importSecret(format === "jwk" ? secretOf(given) : given, parameters)
    : compute("import", parameters, format, format === "jwk" ? given : given.toBase64());
  const state = { ...parameters, ...found, type, extractable, usages };
  if (format === "jwk") checkJwk(given, state);
  return makeKey(state);
}

function importSecret(bytes, { name, length = bytes.length * 8 }) {
  const { family } = ALGORITHMS[name];
  if (family === "kdf") return { material: bytes.toBase64() };
  const fits = family === "aes" ? AES_BITS.includes(length) : length > 0 && Math.ceil(length / 8) === bytes.length;
  if (!fits) throw failure("DataError", `${bytes.length} bytes are not the length of this ${name} key`);
  return { material: bytes.toBase64(), length };
}

function toJwk(data) {
  if (!isObject(data) || data instanceof ArrayBuffer || ArrayBuffer.isView(data)) {
    throw new TypeError("a key in the jwk format must be an object");
  }
  const jwk = Object.fromEntries(
    JWK_MEMBERS.filter((name) => data[name] !== undefined).map((name) => [name, `${data[name]}`]),
  );
  if (data.ext !== undefined) jwk.ext = !!data.ext;
  if (data.key_ops !== undefined) jwk.key_ops = toSequence(data.key_ops, "`key_ops`", String);
  return jwk;
}

function secretOf({ k }) {
  try {
    return Uint8Array.fromBase64(k, BASE64URL);
  } catch {
    throw failure("DataError", "the JWK's `k` is missing, or is not base64url");
  }
}

/** What a JWK's `alg` may be for this key, the first as it is exported, or null if it may be anything. */
function jwkAlgorithms({ name, hash, length, namedCurve }) {
  const bits = hash?.slice("SHA-".length);
  if (name.startsWith("AES-")) return [`A${length}${name.slice("AES-".length)}`];
  if (name === "RSA-OAEP") return [bits === "1" ? name : `${name}-${bits}`];
  if (name === "ECDSA") return [`ES${namedCurve.slice("P-".length).replace("521", "512")}`];
  if (name === "Ed25519") return [name, "EdDSA"];
  const prefix = { HMAC: "HS", "RSASSA-PKCS1-v1_5": "RS", "RSA-PSS": "PS" }[name];
  return prefix ? [prefix + bits] : null;
}

function checkJwk({ kty, alg, use, key_ops: operations, ext }, state) {
  const { family, sign } = ALGORITHMS[state.name];
  const faults = {
    kty: kty !== JWK_TYPES[family],
    alg: alg !== undefined && jwkAlgorithms(state)?.includes(alg) === false,
    use: use !== undefined && state.usages.length > 0 && use !== (sign ? "sig" : "enc"),
    key_ops:
      operations !== undefined &&
      (new Set(operations).size < operations.length || !state.usages.every((usage) => operations.includes(usage))),
    ext: ext === false && state.extractable,
  };
  const member = Object.keys(faults).find((name) => faults[name]);
  if (member)
    throw failure("DataError", `the JWK's \`${member}\` does not fit the ${state.name} key that was asked for`);
}

export function exportKey(format, state) {
  const { name, type, material } = state;
  const { family } = ALGORITHMS[name];
  if (family === "kdf") throw failure("NotSupportedError", `a ${name} key cannot be exported`);
  if (!state.extractable) throw failure("InvalidAccessError", "the key is not extractable");
  if (format === "jwk") return exportJwk(state);
  const needed =
    type === "secret" ? { raw: type } : { spki: "public", pkcs8: "private", raw: family !== "rsa" && "public" };
  if (!needed[format]) throw failure("NotSupportedError", `${name} has no ${format} form`);
  if (needed[format] !== type) throw failure("InvalidAccessError", `the ${format} form is for a ${needed[format]} key`);
  return Uint8Array.fromBase64(format === "raw" && type === "public" ? compute("exportRaw", material) : material)
    .buffer;
}

function exportJwk(state) {
  const { name, type, material, usages } = state;
  const alg = name === "ECDSA" ? undefined : jwkAlgorithms(state)?.[0];
  const members =
    type === "secret"
      ? { k: Uint8Array.fromBase64(material).toBase64(BASE64URL) }
      : compute("exportJwk", type, material);
  return { key_ops: [...usages], ext: true, ...(alg && { alg }), kty: JWK_TYPES[ALGORITHMS[name].family], ...members };
}

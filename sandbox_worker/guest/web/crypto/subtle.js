// `crypto.subtle`. The work is done in this worker, within its deadline, before each promise is returned.

import { defineInterface, INTERNAL, requireArguments, requireInternal, toInteger } from "../../core/idl.js";
import { decodeUtf8, encodeUtf8 } from "../../globals/text.js";
import { readSpool, writeSpool } from "../spool.js";
import { compute, failure, normalize, requireBytes } from "./algorithms.js";
import { exportKey, generateKey, importKey, keyLength, stateOfKey, toFormat, toUsages } from "./keys.js";

export class SubtleCrypto {
  constructor(key) {
    requireInternal(key);
  }

  async digest(algorithm, data) {
    requireBytes(data, "the data");
    return transform("digest", data, normalize(algorithm, "digest"));
  }

  async sign(algorithm, key, data) {
    return transform("sign", data, withKey(normalize(algorithm, "sign"), key, "sign"));
  }

  async verify(algorithm, key, signature, data) {
    const parameters = withKey(normalize(algorithm, "sign"), key, "verify");
    const claimed = requireBytes(signature, "the signature").toBase64();
    writeSpool(requireBytes(data, "the data"));
    return compute("verify", parameters, claimed);
  }

  async encrypt(algorithm, key, data) {
    return transform("encrypt", data, withKey(normalize(algorithm, "encrypt"), key, "encrypt"));
  }

  async decrypt(algorithm, key, data) {
    return transform("decrypt", data, withKey(normalize(algorithm, "encrypt"), key, "decrypt"));
  }

  async generateKey(algorithm, extractable, usages) {
    const wanted = toUsages(usages);
    return generateKey(normalize(algorithm, "generate"), !!extractable, wanted);
  }

  async importKey(format, data, algorithm, extractable, usages) {
    const [form, wanted] = [toFormat(format), toUsages(usages)];
    return importKey(form, data, normalize(algorithm, "import"), !!extractable, wanted);
  }

  async exportKey(format, key) {
    return exportKey(toFormat(format), stateOfKey(key));
  }

  async deriveBits(algorithm, key, length = null) {
    const bits = length === null ? null : toInteger(length, "the length", 0xffffffff);
    return derive(normalize(algorithm, "derive"), key, "deriveBits", bits);
  }

  async deriveKey(algorithm, key, derivedType, extractable, usages) {
    const wanted = toUsages(usages);
    const [parameters, derived] = [normalize(algorithm, "derive"), normalize(derivedType, "import")];
    const bits = derive(parameters, key, "deriveKey", keyLength(normalize(derivedType, "length")));
    return importKey("raw", bits, derived, !!extractable, wanted);
  }

  async wrapKey(format, key, wrappingKey, algorithm) {
    const parameters = withKey(normalize(algorithm, "wrap", "encrypt"), wrappingKey, "wrapKey");
    const exported = exportKey(toFormat(format), stateOfKey(key));
    if (exported instanceof ArrayBuffer) return transform("encrypt", exported, parameters);
    const json = JSON.stringify(exported);
    // AES-KW takes whole blocks only.
    const padded = parameters.name === "AES-KW" ? json.padEnd(Math.ceil(json.length / 8) * 8) : json;
    return transform("encrypt", encodeUtf8(padded), parameters);
  }

  async unwrapKey(format, wrapped, unwrappingKey, algorithm, keyAlgorithm, extractable, usages) {
    requireArguments(arguments.length, 7);
    const [form, wanted] = [toFormat(format), toUsages(usages)];
    const [parameters, kind] = [normalize(algorithm, "wrap", "encrypt"), normalize(keyAlgorithm, "import")];
    const bytes = transform("decrypt", wrapped, withKey(parameters, unwrappingKey, "unwrapKey"));
    return importKey(form, form === "jwk" ? parseJwk(bytes) : bytes, kind, !!extractable, wanted);
  }
}

/** The parameters of an operation, with those of a key that allows it. */
function withKey(parameters, key, usage) {
  const { name, usages, material, hash } = stateOfKey(key);
  if (name !== parameters.name) throw failure("InvalidAccessError", `the key is for ${name}, not ${parameters.name}`);
  if (!usages.includes(usage)) throw failure("InvalidAccessError", `the key's usages do not include ${usage}`);
  return { hash, ...parameters, material };
}

function transform(operation, data, parameters) {
  writeSpool(requireBytes(data, "the data"));
  return readSpool(compute(operation, parameters)).buffer;
}

function derive(given, key, usage, bits) {
  const other = "public" in given ? stateOfKey(given.public) : null;
  const parameters = withKey(given, key, usage);
  if (other) {
    const { name, namedCurve } = stateOfKey(key);
    if (other.type !== "public" || other.name !== name || other.namedCurve !== namedCurve) {
      throw failure("InvalidAccessError", "`public` must be a public key of the same algorithm and curve");
    }
    parameters.public = other.material;
  }
  return readSpool(compute("derive", parameters, bits)).buffer;
}

function parseJwk(bytes) {
  try {
    return JSON.parse(decodeUtf8(bytes));
  } catch {
    throw failure("DataError", "the unwrapped key is not JSON");
  }
}

defineInterface(SubtleCrypto);

export const subtle = new SubtleCrypto(INTERNAL);

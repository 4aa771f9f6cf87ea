// The globals that hookrun gives a plugin beside the language's own. Use it in place of the "dom",
// "webworker" and Node types, so that the compiler refuses what would be missing when the plugin runs.

type BufferSource = ArrayBufferView | ArrayBuffer;

interface PairIterable<Value> extends Iterable<[string, Value]> {
  entries(): IterableIterator<[string, Value]>;
  keys(): IterableIterator<string>;
  values(): IterableIterator<Value>;
  forEach(callback: (value: Value, name: string, owner: this) => void, thisArg?: unknown): void;
}

// Timers and the rest

declare function setTimeout<Args extends unknown[]>(callback: (...args: Args) => void, delay?: number, ...args: Args): number;
declare function setTimeout(callback: (value: void) => void, delay?: number): number;
declare function setInterval<Args extends unknown[]>(callback: (...args: Args) => void, delay?: number, ...args: Args): number;
declare function clearTimeout(id: number | undefined): void;
declare function clearInterval(id: number | undefined): void;
declare function queueMicrotask(callback: () => void): void;
declare function reportError(error: unknown): void;
declare function structuredClone<T>(value: T, options?: { transfer?: ArrayBuffer[] }): T;
declare function atob(base64: string): string;
declare function btoa(latin1: string): string;
declare var self: typeof globalThis;
declare var navigator: { readonly userAgent: string; readonly language: string; readonly languages: string[] };
declare var performance: Performance;
declare var console: Console;

interface Console
  extends Record<"log" | "info" | "warn" | "error" | "debug" | "trace" | "dir" | "table" | "group" | "groupCollapsed", (...values: unknown[]) => void>,
    Record<"count" | "countReset" | "time" | "timeLog" | "timeEnd", (label?: string) => void> {
  assert(condition: unknown, ...values: unknown[]): void;
  groupEnd(): void;
}
declare class Performance extends EventTarget {
  private constructor();
  readonly timeOrigin: number;
  now(): number;
}
declare class DOMException extends Error {
  constructor(message?: string, name?: string);
  readonly code: number;
}

// Events

interface EventInit { bubbles?: boolean; cancelable?: boolean; composed?: boolean }
interface AddEventListenerOptions { capture?: boolean; once?: boolean; passive?: boolean; signal?: AbortSignal }
type EventListener = { listen(event: Event): void }["listen"];
type EventListenerOrEventListenerObject = EventListener | { handleEvent(event: Event): void };

declare class Event {
  constructor(type: string, init?: EventInit);
  readonly type: string;
  readonly target: EventTarget | null;
  readonly currentTarget: EventTarget | null;
  readonly bubbles: boolean;
  readonly cancelable: boolean;
  readonly defaultPrevented: boolean;
  readonly isTrusted: boolean;
  readonly timeStamp: number;
  preventDefault(): void;
  stopPropagation(): void;
  stopImmediatePropagation(): void;
}
declare class CustomEvent<T = any> extends Event {
  constructor(type: string, init?: EventInit & { detail?: T });
  readonly detail: T;
}
declare class ErrorEvent extends Event {
  constructor(type: string, init?: EventInit & { message?: string; filename?: string; lineno?: number; colno?: number; error?: unknown });
  readonly message: string;
  readonly filename: string;
  readonly lineno: number;
  readonly colno: number;
  readonly error: any;
}
declare class MessageEvent<T = any> extends Event {
  constructor(type: string, init?: EventInit & { data?: T; lastEventId?: string; origin?: string });
  readonly data: T;
  readonly lastEventId: string;
  readonly origin: string;
}
declare class EventTarget {
  addEventListener(type: string, listener: EventListenerOrEventListenerObject | null, options?: boolean | AddEventListenerOptions): void;
  removeEventListener(type: string, listener: EventListenerOrEventListenerObject | null, options?: boolean | { capture?: boolean }): void;
  dispatchEvent(event: Event): boolean;
}
declare class AbortController {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
}
declare class AbortSignal extends EventTarget {
  private constructor();
  static abort(reason?: unknown): AbortSignal;
  static any(signals: Iterable<AbortSignal>): AbortSignal;
  static timeout(milliseconds: number): AbortSignal;
  readonly aborted: boolean;
  readonly reason: any;
  onabort: EventListener | null;
  throwIfAborted(): void;
}
declare class MessageChannel {
  readonly port1: MessagePort;
  readonly port2: MessagePort;
}
declare class MessagePort extends EventTarget {
  private constructor();
  onmessage: ((event: MessageEvent) => void) | null;
  postMessage(message: unknown, transfer?: ArrayBuffer[]): void;
  start(): void;
  close(): void;
}

// URLs and text

interface URL extends Record<"href" | "protocol" | "username" | "password" | "host" | "hostname" | "port" | "pathname" | "search" | "hash", string> {}
declare class URL {
  constructor(url: string | URL, base?: string | URL);
  static canParse(url: string | URL, base?: string | URL): boolean;
  static parse(url: string | URL, base?: string | URL): URL | null;
  readonly origin: string;
  readonly searchParams: URLSearchParams;
  toJSON(): string;
}
interface URLSearchParams extends PairIterable<string> {}
declare class URLSearchParams {
  constructor(init?: string | Iterable<readonly string[]> | Record<string, string>);
  readonly size: number;
  append(name: string, value: string): void;
  delete(name: string, value?: string): void;
  get(name: string): string | null;
  getAll(name: string): string[];
  has(name: string, value?: string): boolean;
  set(name: string, value: string): void;
  sort(): void;
}
interface TextDecoderOptions { fatal?: boolean; ignoreBOM?: boolean }
declare class TextEncoder {
  readonly encoding: string;
  encode(text?: string): Uint8Array<ArrayBuffer>;
  encodeInto(text: string, target: Uint8Array): { read: number; written: number };
}
declare class TextDecoder {
  /** UTF-8, UTF-16 or windows-1252. */
  constructor(label?: string, options?: TextDecoderOptions);
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  decode(input?: BufferSource, options?: { stream?: boolean }): string;
}

// fetch

type BlobPart = BufferSource | Blob | string;
type BodyInit = BlobPart | FormData | URLSearchParams | ReadableStream<Uint8Array>;
type FormDataEntryValue = File | string;
type HeadersInit = Iterable<readonly [string, string]> | Record<string, string>;
type RequestInfo = Request | string;
type RequestCache = "default" | "no-store" | "reload" | "no-cache" | "force-cache" | "only-if-cached";
type RequestCredentials = "omit" | "same-origin" | "include";
type RequestRedirect = "follow" | "error" | "manual";
interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: BodyInit | null;
  signal?: AbortSignal | null;
  redirect?: RequestRedirect;
  /** "include" uses the plugin's cookie jar. */
  credentials?: RequestCredentials;
  cache?: RequestCache;
  integrity?: string;
  referrer?: string;
  /** Needed when the body is a stream. */
  duplex?: "half";
}
interface ResponseInit { status?: number; statusText?: string; headers?: HeadersInit }
interface Body {
  readonly body: ReadableStream<Uint8Array<ArrayBuffer>> | null;
  readonly bodyUsed: boolean;
  readonly headers: Headers;
  readonly url: string;
  arrayBuffer(): Promise<ArrayBuffer>;
  blob(): Promise<Blob>;
  bytes(): Promise<Uint8Array<ArrayBuffer>>;
  formData(): Promise<FormData>;
  json(): Promise<any>;
  text(): Promise<string>;
}

/** Needs the `http` permission, and reaches only the plugin's hosts. */
declare function fetch(input: RequestInfo | URL, init?: RequestInit): Promise<Response>;

interface Headers extends PairIterable<string> {}
declare class Headers {
  constructor(init?: HeadersInit);
  append(name: string, value: string): void;
  delete(name: string): void;
  get(name: string): string | null;
  getSetCookie(): string[];
  has(name: string): boolean;
  set(name: string, value: string): void;
}
interface Request extends Body {}
declare class Request {
  constructor(input: RequestInfo | URL, init?: RequestInit);
  readonly method: string;
  readonly signal: AbortSignal;
  readonly redirect: RequestRedirect;
  readonly credentials: RequestCredentials;
  readonly cache: RequestCache;
  readonly integrity: string;
  readonly referrer: string;
  clone(): Request;
}
interface Response extends Body {}
declare class Response {
  constructor(body?: BodyInit | null, init?: ResponseInit);
  static error(): Response;
  static json(data: unknown, init?: ResponseInit): Response;
  static redirect(url: string | URL, status?: number): Response;
  readonly ok: boolean;
  readonly redirected: boolean;
  readonly status: number;
  readonly statusText: string;
  readonly type: "basic" | "default" | "error";
  clone(): Response;
}
interface FormData extends PairIterable<FormDataEntryValue> {}
declare class FormData {
  append(name: string, value: string | Blob, filename?: string): void;
  delete(name: string): void;
  get(name: string): FormDataEntryValue | null;
  getAll(name: string): FormDataEntryValue[];
  has(name: string): boolean;
  set(name: string, value: string | Blob, filename?: string): void;
}
declare class Blob {
  constructor(parts?: Iterable<BlobPart>, options?: { type?: string });
  readonly size: number;
  readonly type: string;
  arrayBuffer(): Promise<ArrayBuffer>;
  bytes(): Promise<Uint8Array<ArrayBuffer>>;
  slice(start?: number, end?: number, type?: string): Blob;
  stream(): ReadableStream<Uint8Array<ArrayBuffer>>;
  text(): Promise<string>;
}
declare class File extends Blob {
  constructor(parts: Iterable<BlobPart>, name: string, options?: { type?: string; lastModified?: number });
  readonly name: string;
  readonly lastModified: number;
}

// Streams

interface QueuingStrategy<T = any> { highWaterMark?: number; size?(chunk: T): number }
interface StreamPipeOptions { preventAbort?: boolean; preventCancel?: boolean; preventClose?: boolean; signal?: AbortSignal }
interface ReadableWritablePair<R = any, W = any> { readonly readable: ReadableStream<R>; readonly writable: WritableStream<W> }
interface StreamReader { readonly closed: Promise<void>; cancel(reason?: unknown): Promise<void>; releaseLock(): void }
interface StreamController<T> { readonly desiredSize: number | null; enqueue(chunk: T): void; error(reason?: unknown): void }
type ReadableStreamReadResult<T> = { done: false; value: T } | { done: true; value: T | undefined };
interface UnderlyingSource<R = any> {
  type?: "bytes";
  start?(controller: ReadableStreamDefaultController<R>): unknown;
  pull?(controller: ReadableStreamDefaultController<R>): unknown;
  cancel?(reason: any): unknown;
}
interface UnderlyingSink<W = any> {
  start?(controller: WritableStreamDefaultController): unknown;
  write?(chunk: W, controller: WritableStreamDefaultController): unknown;
  close?(): unknown;
  abort?(reason: any): unknown;
}
interface Transformer<I = any, O = any> {
  start?(controller: TransformStreamDefaultController<O>): unknown;
  transform?(chunk: I, controller: TransformStreamDefaultController<O>): unknown;
  flush?(controller: TransformStreamDefaultController<O>): unknown;
  cancel?(reason: any): unknown;
}

interface ReadableStream<R = any> extends AsyncIterable<R> {}
declare class ReadableStream<R = any> {
  constructor(source?: UnderlyingSource<R>, strategy?: QueuingStrategy<R>);
  static from<R>(chunks: Iterable<R> | AsyncIterable<R>): ReadableStream<R>;
  readonly locked: boolean;
  cancel(reason?: unknown): Promise<void>;
  getReader(): ReadableStreamDefaultReader<R>;
  getReader(options: { mode: "byob" }): ReadableStreamBYOBReader;
  pipeThrough<T>(transform: ReadableWritablePair<T, R>, options?: StreamPipeOptions): ReadableStream<T>;
  pipeTo(destination: WritableStream<R>, options?: StreamPipeOptions): Promise<void>;
  tee(): [ReadableStream<R>, ReadableStream<R>];
  values(options?: { preventCancel?: boolean }): AsyncIterableIterator<R>;
}
interface ReadableStreamDefaultReader<R = any> extends StreamReader {}
declare class ReadableStreamDefaultReader<R = any> {
  constructor(stream: ReadableStream<R>);
  read(): Promise<ReadableStreamReadResult<R>>;
}
interface ReadableStreamBYOBReader extends StreamReader {}
declare class ReadableStreamBYOBReader {
  constructor(stream: ReadableStream<Uint8Array>);
  read<T extends ArrayBufferView>(view: T, options?: { min?: number }): Promise<ReadableStreamReadResult<T>>;
}
interface ReadableStreamDefaultController<R = any> extends StreamController<R> {}
declare class ReadableStreamDefaultController<R = any> { private constructor(); close(): void }
interface ReadableByteStreamController extends StreamController<ArrayBufferView> {}
declare class ReadableByteStreamController { private constructor(); close(): void }
declare class WritableStream<W = any> {
  constructor(sink?: UnderlyingSink<W>, strategy?: QueuingStrategy<W>);
  readonly locked: boolean;
  abort(reason?: unknown): Promise<void>;
  close(): Promise<void>;
  getWriter(): WritableStreamDefaultWriter<W>;
}
declare class WritableStreamDefaultWriter<W = any> {
  constructor(stream: WritableStream<W>);
  readonly closed: Promise<void>;
  readonly desiredSize: number | null;
  readonly ready: Promise<void>;
  abort(reason?: unknown): Promise<void>;
  close(): Promise<void>;
  releaseLock(): void;
  write(chunk: W): Promise<void>;
}
declare class WritableStreamDefaultController { private constructor(); readonly signal: AbortSignal; error(reason?: unknown): void }
interface TransformStream<I = any, O = any> extends ReadableWritablePair<O, I> {}
declare class TransformStream<I = any, O = any> {
  constructor(transformer?: Transformer<I, O>, writable?: QueuingStrategy<I>, readable?: QueuingStrategy<O>);
}
interface TransformStreamDefaultController<O = any> extends StreamController<O> {}
declare class TransformStreamDefaultController<O = any> { private constructor(); terminate(): void }
declare class CountQueuingStrategy { constructor(init: { highWaterMark: number }); readonly highWaterMark: number; size(): number }
declare class ByteLengthQueuingStrategy { constructor(init: { highWaterMark: number }); readonly highWaterMark: number; size(chunk: ArrayBufferView): number }
interface TextEncoderStream extends ReadableWritablePair<Uint8Array<ArrayBuffer>, string> {}
declare class TextEncoderStream { readonly encoding: string }
interface TextDecoderStream extends ReadableWritablePair<string, BufferSource> {}
declare class TextDecoderStream { constructor(label?: string, options?: TextDecoderOptions); readonly encoding: string }
type CompressionFormat = "gzip" | "deflate" | "deflate-raw";
interface CompressionStream extends ReadableWritablePair<Uint8Array<ArrayBuffer>, BufferSource> {}
declare class CompressionStream { constructor(format: CompressionFormat) }
interface DecompressionStream extends ReadableWritablePair<Uint8Array<ArrayBuffer>, BufferSource> {}
declare class DecompressionStream { constructor(format: CompressionFormat) }

// Web Crypto

type KeyFormat = "raw" | "spki" | "pkcs8" | "jwk";
type KeyUsage = "encrypt" | "decrypt" | "sign" | "verify" | "deriveKey" | "deriveBits" | "wrapKey" | "unwrapKey";
type AlgorithmIdentifier = string | Algorithm;
/** Each algorithm reads the members that the Web Crypto standard gives it. */
interface Algorithm
  extends Partial<Record<"iv" | "additionalData" | "counter" | "label" | "salt" | "info", BufferSource>>,
    Partial<Record<"length" | "tagLength" | "saltLength" | "iterations" | "modulusLength", number>> {
  name: string;
  hash?: string | { name: string };
  namedCurve?: string;
  publicExponent?: Uint8Array;
  public?: CryptoKey;
}
interface JsonWebKey extends Partial<Record<"kty" | "alg" | "use" | "crv" | "k" | "n" | "e" | "d" | "p" | "q" | "dp" | "dq" | "qi" | "x" | "y", string>> {
  ext?: boolean;
  key_ops?: string[];
}
interface CryptoKeyPair { publicKey: CryptoKey; privateKey: CryptoKey }
type KeyPairAlgorithm = "Ed25519" | "X25519" | { name: "Ed25519" | "X25519" } | (Algorithm & ({ namedCurve: string } | { modulusLength: number }));

declare var crypto: Crypto;
declare class Crypto {
  private constructor();
  readonly subtle: SubtleCrypto;
  getRandomValues<T extends ArrayBufferView>(array: T): T;
  randomUUID(): `${string}-${string}-${string}-${string}-${string}`;
}
declare class CryptoKey {
  private constructor();
  readonly algorithm: Algorithm;
  readonly extractable: boolean;
  readonly type: "secret" | "public" | "private";
  readonly usages: KeyUsage[];
}
declare class SubtleCrypto {
  private constructor();
  digest(algorithm: AlgorithmIdentifier, data: BufferSource): Promise<ArrayBuffer>;
  sign(algorithm: AlgorithmIdentifier, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer>;
  verify(algorithm: AlgorithmIdentifier, key: CryptoKey, signature: BufferSource, data: BufferSource): Promise<boolean>;
  encrypt(algorithm: AlgorithmIdentifier, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer>;
  decrypt(algorithm: AlgorithmIdentifier, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer>;
  generateKey(algorithm: KeyPairAlgorithm, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKeyPair>;
  generateKey(algorithm: Algorithm, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKey>;
  importKey(format: KeyFormat, key: BufferSource | JsonWebKey, algorithm: AlgorithmIdentifier, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKey>;
  exportKey(format: "jwk", key: CryptoKey): Promise<JsonWebKey>;
  exportKey(format: Exclude<KeyFormat, "jwk">, key: CryptoKey): Promise<ArrayBuffer>;
  deriveBits(algorithm: Algorithm, key: CryptoKey, length?: number | null): Promise<ArrayBuffer>;
  deriveKey(algorithm: Algorithm, key: CryptoKey, derived: AlgorithmIdentifier, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKey>;
  wrapKey(format: KeyFormat, key: CryptoKey, wrappingKey: CryptoKey, algorithm: AlgorithmIdentifier): Promise<ArrayBuffer>;
  unwrapKey(format: KeyFormat, wrapped: BufferSource, unwrappingKey: CryptoKey, algorithm: AlgorithmIdentifier, keyAlgorithm: AlgorithmIdentifier, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKey>;
}

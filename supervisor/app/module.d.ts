// What plugins import from "hookrun". `hookctl types` wrote it, and can write it again.

/** The rest of it comes with the declarations of the globals. */
interface AbortSignal {
  readonly aborted: boolean;
}

declare module "hookrun" {
  // APPLICATION

  /** A handler's second argument. */
  export interface Context {
    /** The plugin's settings, with secrets decrypted. */
    readonly config: Readonly<Config>;
    /** Aborted at the deadline. */
    readonly signal: AbortSignal;
    /** The plugin's id. */
    readonly plugin: string;
    /** Null for the default tenant. */
    readonly tenant: string | null;
  }

  export interface EventContext extends Context {
    /** An event may arrive again, under the same `id`. The first `attempt` is 1. */
    readonly delivery: { readonly id: string; readonly attempt: number };
  }

  /** Handles a hook or an event. Call it at the top level, once for each name. */
  export function on<Name extends keyof Hooks | keyof Events, Returned extends Returns[Name]>(
    name: Name,
    handler: ((input: InputOf<Name>, context: ContextOf<Name>) => Returned) & OnlyKnownFields<Name, Returned>,
    options?: {
      /** The lowest runs first. By default 0. */
      priority?: number;
    },
  ): void;

  /** Says no to what a hook asked. It throws, and the application is told the reason. */
  export function reject(reason?: string): never;

  /** What `api`, `storage` and `http` reject with. */
  export interface CodedError extends Error {
    readonly code: string;
  }

  /** JSON that outlives a worker. It needs the permission `storage`. */
  export const storage: {
    readonly available: boolean;
    /** A key that is not set has no `value`, and the `version` 0. */
    get<Value = unknown>(key: string): Promise<{ value: Value | undefined; version: number }>;
    set(key: string, value: unknown): Promise<{ version: number }>;
    /** Rejects if the key is no longer at `version`. Use it where `get` and then `set` would race. */
    compareAndSet<Value>(key: string, version: number, value: Value): Promise<{ value: Value; version: number }>;
    delete(key: string): Promise<void>;
    keys(prefix?: string): Promise<string[]>;
  };

  export interface HttpHeader {
    name: string;
    value: string;
  }

  export type HttpBody =
    | string
    | Uint8Array
    | { type: "json"; data: unknown }
    | { type: "string"; data: string }
    | { type: "bytes"; data: Uint8Array };

  export interface HttpBodies {
    text: string;
    json: unknown;
    bytes: Uint8Array;
    none: undefined;
  }

  export interface HttpOptions<As extends keyof HttpBodies> {
    responseType?: As;
    headers?: { [name: string]: string | number | undefined } | HttpHeader[];
    timeoutMs?: number;
    maxBodyBytes?: number;
    redirect?: "follow" | "manual" | "error";
    cookies?: "jar" | "none";
    /** Both ends are included. */
    range?: { start: number; end: number };
    signal?: AbortSignal;
  }

  export interface HttpResponse<As extends keyof HttpBodies> {
    status: number;
    headers: HttpHeader[];
    body: HttpBodies[As];
    finalUrl: string;
    redirected: boolean;
  }

  /** Like `fetch`, it reaches the manifest's `hosts` alone. */
  export const http: {
    readonly available: boolean;
    get<As extends keyof HttpBodies = "text">(url: string, options?: HttpOptions<As>): Promise<HttpResponse<As>>;
    post<As extends keyof HttpBodies = "text">(url: string, body?: HttpBody, options?: HttpOptions<As>): Promise<HttpResponse<As>>;
    request<As extends keyof HttpBodies>(
      options: HttpOptions<As> & { url: string; responseType: As; method?: string; body?: HttpBody },
    ): Promise<HttpResponse<As>>;
  };

  export const log: {
    readonly [Level in "trace" | "debug" | "info" | "warn" | "error" | "fatal"]: (message: unknown, fields?: unknown) => void;
  };

  /** For use outside a handler, which is given its settings. */
  export const config: {
    get<Key extends keyof Config & string>(key: Key): Promise<Config[Key]>;
    getAll(): Promise<Config>;
    /** Returns the function that removes `handler` again. */
    onChange(handler: (changes: { key: string; oldValue: unknown; newValue: unknown }[]) => unknown): () => void;
  };

  type InputOf<Name> = Name extends keyof Hooks ? Hooks[Name]["input"] : Events[Name & keyof Events];
  type ContextOf<Name> = Name extends keyof Hooks ? Context : EventContext;
  type AnswerOf<Name> = Name extends keyof Hooks ? Hooks[Name]["answer"] | null | void : unknown;
  // With `unknown` among these, TypeScript would widen the literals in every hook's answer.
  type Returns = { [Name in keyof Hooks]: AnswerOf<Name> | Promise<AnswerOf<Name>> } & {
    [Name in keyof Events]: {} | null | void;
  };

  // TypeScript lets a callback return fields that nobody declared. The application would drop a
  // misspelt one unseen, so these look for them. An input's own fields may be handed back.
  type OnlyKnownFields<Name, Returned> = Refusing<
    Strays<Awaited<Returned>, AnswerOf<Name> | Extract<InputOf<Name>, AnswerOf<Name>>>
  >;
  type Refusing<Keys> = [Keys] extends [never] ? unknown : unknown extends Keys ? unknown : { "the answer has an unknown field": Keys };
  type Strays<Given, Wanted, Depth extends unknown[] = []> = 0 extends 1 & Given
    ? never
    : unknown extends Wanted
      ? never
      : Depth["length"] extends 6
        ? never
        : Given extends readonly unknown[]
          ? Strays<Given[number], Member<Wanted, number>, [...Depth, 0]>
          : Given extends object
            ? {
                [Key in keyof Given]-?: [Member<Wanted, Key>] extends [never]
                  ? string extends Key ? never : Key
                  : Strays<Given[Key], Member<Wanted, Key>, [...Depth, 0]>;
              }[keyof Given]
            : never;
  type Member<Of, Key> = Of extends object ? (Key extends keyof Of ? Of[Key] : never) : never;

  // What is not marked `export` stays in this file.
  export {};
}

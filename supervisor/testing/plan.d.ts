// What hookrun adds to Motrix's SDK: a destination for each of a task's files, and what helps to choose it.

declare module "motrix:plugin-api" {
  export interface Decision {
    /** The `id` of one of `plan.files()`. */
    file: number;
    /** Where it goes, with its name: relative to `library`, or else to the save folder. */
    path?: string;
    library?: string;
    /** A file in the same library that this one supersedes. The library must have `allowReplace`. */
    replaces?: string;
    /** It stays where it is. */
    leave?: boolean;
    /** What decided, for the operator to read. */
    rule?: string;
    warning?: string;
  }

  export interface PlannedFile {
    readonly id: number;
    /** Starts with the download's own name. */
    readonly path: string;
    readonly size: number;
    /** The `id` of the archive that it was unpacked from. */
    readonly archive?: number;
    /** What stands so far, from this plugin or an earlier one. */
    readonly decision?: Readonly<Decision>;
  }

  /** Only during `beforeFinalize`. */
  export const plan: {
    readonly available: boolean;
    files(): Promise<PlannedFile[]>;
    /** Takes all of them or none. */
    decide(decisions: Decision | Decision[]): Promise<void>;
    /** Those that the operator has set up and this plugin may use. */
    libraries(): Promise<{ name: string; allowReplace: boolean }[]>;
    /** What a library's folder holds. Empty if there is no such folder yet. */
    folder(library: string, path?: string): Promise<{ name: string; size: number; isDirectory: boolean }[]>;
  };

  /** What guessit found, under its names in camel case. A property that it found twice is a list. */
  export interface Release {
    type: "episode" | "movie";
    [property: string]: string | number | boolean | (string | number)[] | undefined;
  }

  export const releases: {
    readonly available: boolean;
    /** Null for a name that is too long, or takes too long. */
    parse(names: string[], options?: { type?: "episode" | "movie" }): Promise<(Release | null)[]>;
  };

  /** Only during `beforeFinalize`. */
  export const archives: {
    readonly available: boolean;
    /** Takes the `id` of each part, in order. The members join `plan.files()`. */
    unpack(parts: number | number[], options?: { encoding?: string }): Promise<{ files: number; bytes: number }>;
  };
}

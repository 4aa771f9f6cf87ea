// Kinds of file, and the parts of a path.

export const VIDEO = /\.(?:3gp|avi|divx|flv|m2ts|m4v|mkv|mov|mp4|mpeg|mpg|ogm|ogv|ts|webm|wmv)$/i;
export const SUBTITLE = /\.(?:ass|idx|smi|srt|ssa|sub|sup|ttml|vtt)$/i;

/** A small `.ts` is TypeScript. The preview knows no sizes, and gives 0. */
export const isVideo = ({ path, size }) => VIDEO.test(path) && !(/\.ts$/i.test(path) && size > 0 && size < 2 ** 20);

export const folderOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);
export const stemOf = (path) => path.replace(/\.[^./]*$/, "");
export const extensionOf = (path) => path.slice(stemOf(path).length).toLowerCase();

// Subtitles and the other files that go where their video goes.

import { releases } from "motrix:plugin-api";
import { EPISODE, fansubIn, yearIn } from "./marks.js";
import { SUBTITLE, extensionOf, folderOf, stemOf } from "./paths.js";
import { cleaned, letters } from "./titles.js";
import { whyNotFiled } from "./unwanted.js";

// These follow only a video whose name they start with. A sound track may lie in another folder.
const COMPANION = /\.(?:json|description|jpe?g|png|webp)$/i;
const SOUND = /\.(?:mka|ac3|dts)$/i;
const SUBTITLE_FOLDER = /(?<=^|\/)sub(?:s|titles?)?\/.*/is;
const FLAG = /^(?:forced|sdh|cc|hi|default)$/i;
const LANGUAGE_TAG = /^[a-z]{2}(?:-[A-Za-z]{2,4}|-\d{3})?$/;

const only = (list) => (list?.length === 1 ? list[0] : undefined);
const key = (text) => text.normalize("NFC").toLowerCase();
const parentOf = (path) => path.split("/").at(-2) ?? "";

/** `suffix` is what its name has after the video's, and `tags` the part that may tell its language. */
export function followersOf(videos, files) {
  const byPath = Map.groupBy(videos, ({ file }) => key(stemOf(file.path)));
  const byStem = Map.groupBy(videos, ({ stem }) => key(stem));
  const byNumbers = Map.groupBy(videos, ({ stem }) => numbered(stem)?.numbers ?? "");
  const byFolder = Map.groupBy(
    videos.filter(({ to }) => to),
    ({ file }) => folderOf(file.path),
  );

  return files.flatMap((file) => {
    const [folder, isSubtitle] = [folderOf(file.path), SUBTITLE.test(file.path)];
    const mayBeApart = isSubtitle || SOUND.test(file.path);
    if (!(mayBeApart || COMPANION.test(file.path))) return [];
    const name = stemOf(file.path).slice(folder.length);
    for (let end = name.length; end > 0; end = name.lastIndexOf(".", end - 1)) {
      const [start, suffix] = [key(name.slice(0, end)), name.slice(end)];
      const video = byPath.get(key(folder) + start)?.find(({ to }) => to) ?? (mayBeApart && only(byStem.get(start)));
      if (video) return [{ file, video, suffix, tags: isSubtitle ? suffix : undefined }];
    }
    if (!isSubtitle || whyNotFiled(file.path)) return [];
    const own = numbered(name) ?? numbered(parentOf(file.path));
    const lone = only(byFolder.get(folder.replace(SUBTITLE_FOLDER, "")));
    const video =
      only(byStem.get(key(parentOf(file.path)))) ??
      only(byNumbers.get(own?.numbers)?.filter(({ title = "" }) => mayStandFor(own.title, title))) ??
      (lone && !contradicts(name, own, lone) ? lone : undefined);
    return video ? [{ file, video, tags: name }] : [];
  });
}

function numbered(name) {
  const [found, fansub] = [EPISODE.exec(name), fansubIn(name.replace(/(?:\.[a-z-]+)+$/i, ""))];
  if (found) return { numbers: found[0].match(/\d+/g).map(Number).join(), title: cleaned(name.slice(0, found.index)) };
  return fansub && { numbers: `${+fansub.first}`, title: fansub.title };
}

/** Whether one title can be the other: with more words, or as its initials. */
function mayStandFor(short, title) {
  const initials = letters(title.replace(/(?<=\S)\S+/gu, ""));
  const [ours, theirs] = [letters(key(short)), letters(key(title))];
  return theirs.includes(ours) || ours.includes(theirs) || ours.endsWith(initials);
}

/** Whether a subtitle's name is that of another episode or film. */
function contradicts(name, own, { isFilm, year, title, season, episodes }) {
  if (isFilm) return Boolean(own) || (year && +(yearIn(name)?.[0] ?? year) !== year);
  return own && !(own.numbers === `${season},${episodes?.[0]}` && mayStandFor(own.title, title));
}

/** A decision for each follower. */
export async function named(followers) {
  const tagged = followers.map((follower) => ({ ...follower, ...tagsIn(follower) }));
  const words = [...new Set(tagged.flatMap(({ word, folderWord }) => [word, folderWord]).filter(Boolean))];
  const guesses = await releases.parse(words.map((word) => `Film.2000.${word}.srt`));
  const languages = new Map(words.map((word, index) => [word, guesses[index]?.subtitleLanguage]));
  const languageOf = (word) => {
    const language = LANGUAGE_TAG.test(word) ? word : languages.get(word);
    return typeof language === "string" && language !== "und" ? language : undefined;
  };
  const taken = new Map();
  return tagged.map(({ file, video: { library, to, revision }, suffix = "", tags = "", word, folderWord, flags }) => {
    // As in 14_Bokmal or Русский: a language that is not known keeps its name.
    const unknown = /^(?:\d+_\p{L}+|[^\p{ASCII}]+)$/u.test(tags) ? word : undefined;
    const language = languageOf(word) ?? (word && suffix ? undefined : (languageOf(folderWord) ?? unknown));
    const marks = [language, ...flags].map((tag) => (tag ? `.${tag}` : "")).join("");
    const [stem, extension] = [to + (language || !suffix ? marks : suffix), extensionOf(file.path)];
    const wanted = `${library}/${stem}${extension}`.toLowerCase();
    const count = taken.set(wanted, (taken.get(wanted) ?? 0) + 1).get(wanted);
    const rule = SUBTITLE.test(file.path) ? "subtitles of a video" : "follows its video";
    return { file, library, to: `${stem}${count > 1 ? `.${count}` : ""}${extension}`, rule, revision };
  });
}

/** The last word that is no flag, nor a region in brackets, may be a language. So may its folder. */
function tagsIn({ file, tags }) {
  if (tags === undefined) return { word: "", folderWord: "", flags: [] };
  const words = tags
    .replace(SUBTITLE, "")
    .replace(/(?<=\w )\((?!forced|sdh|cc)[^()]*\)$/i, "")
    .replace(/(?<=\b[a-z]{2})_(?=[A-Z]{2}\b)/, "-")
    .split(/[/._ ()[\]]+|(?<=[^\W_]{3})-/)
    .filter(Boolean)
    .slice(-3);
  // Alone, "hi" is Hindi.
  const flags = words.length === 1 && /^hi$/i.test(words[0]) ? [] : words.filter((word) => FLAG.test(word));
  const folder = /\/(?:sub(?:s|titles?)?\/(\p{L}+)|(\p{L}+)[ ._]sub(?:s|titles?)?)\/[^/]*$/iu.exec(file.path);
  return {
    word: words.findLast((word) => !flags.includes(word)) ?? "",
    folderWord: folder?.[1] ?? folder?.[2] ?? "",
    flags: flags.map((flag) => flag.toLowerCase()),
  };
}

// What a name says after its title. guessit reads the numbers; these find where the title ends.

import { cleaned } from "./titles.js";

const mark = (source) => new RegExp(`(?<![\\p{L}\\p{N}])(?:${source})`, "iu");

export const EPISODE = mark(String.raw`s\d{1,4}[ ._-]{0,3}ep?\d{1,4}|\d{1,2}x\d{2,3}(?![\dp])`);
export const DATE = mark(String.raw`(?:19|20)\d\d[ ._-][01]\d[ ._-][0-3]\d(?!\d)`);
export const SEASON = mark(
  String.raw`(?:s|(?:season|series|saison|staffel|temporada|сезон)[ ._]?)\d{1,2}(?![\p{L}\p{N}])`,
);
const YEAR = /(?<![\p{L}\p{N}])(?:19|20)\d\d(?![\p{L}\p{N}])/gu;

const NUMBERS = String.raw`(?<first>\d{1,4})(?:-(?<last>\d{1,4}))?(?:v(?<version>\d))?(?:[ _]+END)?`;
const FANSUBS = [
  // [Group] Title S2 - 05v2 [1080p], where guessit takes a number in the title for the episode.
  String.raw`^\[[^\]]+\][ _]*(?<title>[^[\]]+?)[ _]-[ _]${NUMBERS}(?=[ _]*(?:[[(]|-[ _]\D|$))`,
  // [Group][Title][05][1080p], where it finds no title.
  String.raw`^[[【][^\]】]+[\]】]\[(?<title>[^[\]]+)\]\[(?!(?:19|20)\d\d|720|1080)${NUMBERS}\]`,
].map((source) => new RegExp(source, "i"));

/** The `title`, `first`, `last` and `version` of a name in the manner of anime. */
export function fansubIn(name) {
  return EPISODE.test(name) ? undefined : FANSUBS.map((each) => each.exec(name)?.groups).find(Boolean);
}

/** The last one that follows a title. */
export function yearIn(name) {
  return [...name.matchAll(YEAR)].findLast(({ index }) => cleaned(name.slice(0, index)));
}

/** What tells it from others of its title, if the name has both. */
export function identityOf(name) {
  if (fansubIn(name)) return "fansub";
  const found = EPISODE.exec(name) ?? DATE.exec(name);
  if (found) return cleaned(name.slice(0, found.index)) ? found[0].toLowerCase() : undefined;
  return yearIn(name) && `year ${yearIn(name)[0]}`;
}

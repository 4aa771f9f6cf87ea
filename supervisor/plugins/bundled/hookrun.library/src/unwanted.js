// Videos that come with an episode or a film, and are neither.

import { EPISODE, yearIn } from "./marks.js";
import { stemOf } from "./paths.js";

const HIDDEN = /(?:^|\/)(?:\.|__MACOSX\/|@eaDir\/)/;
const DISC = /(?:^|\/)(?:BDMV|VIDEO_TS)\//i;
const SAMPLES = [
  /(?:^|\/)samples?\/|(?:^|\/)sample[-_][^/]*$|(?<![\p{L}\p{N}]|\b(?:the|a).)sample[\])]?$/iu,
  // With a capital, it starts a title.
  /(?:^|\/)sample\.[^/]*$/,
];
const EXTRA_FOLDER =
  /\/(?:extras?|featurettes?|bonus|trailers?|interviews?|(?:behind.the|deleted).scenes|NC|SPs|menus?)\//i;
const EXTRAS = [
  /(?:-(?:trailer|featurette|interview|deleted|behindthescenes)|(?:^|\/)trailer)$|\bNC(?:OP|ED)\d*\b[^/]*$/i,
  // Anime's openings, endings and advertisements.
  /(?: - |\[)(?:OP|ED|PV|CM|Menu) ?\d*(?: ?[[(\]][^/]*)?$/,
];
// Of what follows the episode's number or the film's year. An episode's own title may hold any word.
const SAMPLE_TAG = /^[\W_]*sample[\W_]+\d{3,4}[pi]|\d{3,4}[pi].*[\W_]sample(?![a-z])/i;
const EXTRA_TAG = /(?<![a-z])(?:deleted.scenes?|featurettes?)(?![a-z])/i;
const FILM_EXTRA_TAG = /(?<![a-z])(?:trailer|teaser|making.of|behind.the.scenes)(?![a-z])|^[\W_]*(?:extras|bonus)\b/i;

export function whyNotFiled(path) {
  const stem = stemOf(path);
  const name = stem.slice(stem.lastIndexOf("/") + 1);
  const episode = EPISODE.exec(name);
  const identity = episode ?? yearIn(name);
  const tags = identity ? name.slice(identity.index + identity[0].length) : "";
  if (HIDDEN.test(stem)) return "hidden";
  if (SAMPLES.some((each) => each.test(stem)) || SAMPLE_TAG.test(tags)) return "sample";
  // A special that has a number in season 0 is an episode wherever it lies.
  if (/^s0+\D/i.test(episode?.[0] ?? "")) return undefined;
  if (EXTRA_FOLDER.test(stem) || EXTRAS.some((each) => each.test(stem)) || EXTRA_TAG.test(tags)) return "extra";
  if (!episode && FILM_EXTRA_TAG.test(tags)) return "extra";
  return DISC.test(stem) ? "disc" : undefined;
}

// Which files go to a library, and why the others stay.

import { followersOf, named } from "./followers.js";
import { filled } from "./layouts.js";
import { SUBTITLE, extensionOf, isVideo, stemOf } from "./paths.js";
import { recognised } from "./recognising.js";
import { whyNotFiled } from "./unwanted.js";

export const NOT_RECOGNISED = "not recognised";

const WARNINGS = {
  [NOT_RECOGNISED]: "Not filed: its name is neither an episode's nor a film's.",
  outranked: "Not filed: a later or larger file of this download is the same episode or film.",
  disc: "Not filed: it is part of a disc's folders.",
};

/** For each file its `rule`, and `library` and `to` if it moves. None if nothing is for a library. */
export async function decide(files, settings, admitted = (decision) => decision) {
  const decisions = new Map();
  const hasVideo = files.some(isVideo);
  // Subtitles that come alone are filed as their video would be.
  const candidates = files.filter((file) => {
    if (!(hasVideo ? isVideo(file) : SUBTITLE.test(file.path))) return false;
    const rule = whyNotFiled(file.path);
    if (rule) decisions.set(file, { file, rule, warning: WARNINGS[rule] });
    return !rule;
  });

  const videos = await recognised(candidates, files);
  for (const video of videos.filter(({ rule }) => rule)) {
    video.library = video.isFilm ? "films" : "tv";
    video.to = filled(video.isFilm ? settings.filmLayout : settings.episodeLayout, video);
  }
  if (!hasVideo && !videos.some(({ to }) => to)) return [];
  const rivals = Map.groupBy(hasVideo ? videos : [], ({ library, to }) => to && `${library}/${to.toLowerCase()}`);
  for (const group of rivals.values()) {
    group.sort((a, b) => b.revision - a.revision || b.file.size - a.file.size);
    for (const [rank, video] of group.entries()) {
      const { file, library, to, rule, revision } = video;
      const why = to ? rank > 0 && "outranked" : NOT_RECOGNISED;
      const wanted = { file, library, to: to + extensionOf(file.path), rule, revision };
      const decision = why ? { file, rule: why, warning: WARNINGS[why] } : await admitted(wanted);
      decisions.set(file, decision);
      video.to = decision.to && stemOf(decision.to);
    }
  }

  const followers = hasVideo
    ? followersOf(videos, files)
    : videos.map((video) => ({ video, file: video.file, tags: video.file.path }));
  for (const wanted of await named(followers.filter(({ video }) => video.to)))
    decisions.set(wanted.file, await admitted(wanted));
  return files.map((file) => decisions.get(file) ?? { file, rule: "belongs to no video that was filed" });
}

/** For a download of which nothing is filed. A warning keeps it where it is, which an album's clip must not. */
export function warnedIfVideo(decisions) {
  // An archive that was opened counts by what it held.
  const weighed = decisions.map(({ file }) => file).filter(({ decision }) => !decision || decision.path);
  const sizeOf = (files) => files.reduce((sum, { size }) => sum + size, 0);
  if (2 * sizeOf(weighed.filter(isVideo)) < sizeOf(weighed)) {
    return decisions.map((each) => (each.rule === NOT_RECOGNISED ? { ...each, warning: undefined } : each));
  }
  if (decisions.some(({ warning }) => warning)) return decisions;
  const warning = "Not filed: it is a sample or an extra, and came without its episode or film.";
  return decisions.map((each) => (["sample", "extra"].includes(each.rule) ? { ...each, warning } : each));
}

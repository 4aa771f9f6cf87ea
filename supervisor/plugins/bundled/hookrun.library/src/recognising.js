// Which episode or film a video is. guessit has an answer for any name, so it is not always believed.

import { releases } from "motrix:plugin-api";
import { DATE, EPISODE, SEASON, fansubIn, identityOf, yearIn } from "./marks.js";
import { folderOf, isVideo, stemOf } from "./paths.js";
import { capitalised, cleaned, showOf, titleIn } from "./titles.js";

const FANSUB_SEASON = /[ _]+(?:s|season )(\d{1,2})$|[ _]+(\d{1,2})(?:st|nd|rd|th) season$/i;
const EPISODE_WORD = /(?<!\p{L})(?:e|ep|episode|folge|серия)[ ._]?\d|\d[ ._]?серия|\d[集話话화]/iu;
// Numbered apart from the episodes, whose places they must not take.
const SPECIAL = /\b(?:OVA|OAD|ONA|SP|Special)[ ._]?\d| - \d+\.5\b/;
// guessit reads no number that this follows.
const VERSION = /(?<=s\d+e\d+)v(\d)(?!\d)/i;
const EDITION =
  /(?<!^the|^an?)(?:\s+(?:(?:director'?s|final|theatrical|extended|ultimate|special)\s+(?:cut|edition)|extended|unrated|remastered|imax|proper|repack))+$/i;
const DISC_FOLDER = /^(?:cd|dis[ck]|dvd|part)[ ._]?(\d{1,2})$/i;
const PART = /(?<=\d{4}.*)[ ._([-](?:(?:part|pt)[ ._]?(\d)$|dis[ck][ ._]?(\d)(?!\d)|(\d)of\d\b)/i;
// Of an album, a book or a program.
const OTHER_WORK = /\.(?:flac|mp3|m4[ab]|ogg|opus|wav|ape|pdf|epub|exe|bin|iso|pak)$/i;
// guessit also takes an episode's own title for one: "Real", or "Proper Preparation".
const CORRECTION = /REAL|PROPER|proper|Proper(?![ ._]\p{L}\p{Ll})|RE(?:PACK|RIP)|[Rr]e(?:[Pp]ack|[Rr]ip)/u;
// A higher one in a bare 1089 means an episode of a long series, and not S10E89.
const MOST_EPISODES = 40;

/** A video has a `rule` if it was recognised. `files` are all the download's. */
export async function recognised(candidates, files) {
  const byFolder = (some) => Map.groupBy(some, ({ path }) => folderOf(path));
  const others = byFolder(files.filter((file) => !isVideo(file)));
  const alone = new Set([...byFolder(candidates)].map(([folder, some]) => mainFile(some, others.get(folder))));
  const videos = candidates.map((file) => {
    const [stem, ...folders] = stemOf(file.path).normalize("NFC").split("/").reverse();
    const video = { file, stem, folders, isAlone: alone.has(file), revision: 0 };
    return { ...video, levels: tellingLevels(video) };
  });
  const readable = (level) => level.replace(VERSION, "").replace(/(?<=\d{4}.*)\b\dof\d\b/, "");
  const guesses = await releases.parse(videos.map(({ levels }) => `${levels.map(readable).reverse().join("/")}.mkv`));
  return videos.map((video, index) => {
    const guess = guesses[index];
    const found = guess && (asFansub(video, guess) ?? asEpisode(video, guess) ?? asFilm(video, guess));
    return found?.title ? { ...video, guess, revision: revisionOf(video, guess), ...found } : video;
  });
}

/** The one that its folder is named for: other videos are mere advertisements, and it is no album's clip. */
function mainFile(videos, others = []) {
  const sizeOf = (files) => files.reduce((sum, { size }) => sum + size, 0);
  const [largest, ...rest] = videos.toSorted((a, b) => b.size - a.size);
  const isIncidental = sizeOf(others.filter(({ path }) => OTHER_WORK.test(path))) > largest.size;
  return !isIncidental && (rest.length === 0 || largest.size > 10 * sizeOf(rest)) ? largest : undefined;
}

/** The names to read, innermost first. A pack's own numbers and year are not those of its files. */
function tellingLevels({ stem, folders, isAlone }) {
  const [folder = ""] = folders;
  const own = identityOf(stem);
  // A release's folder spells out what its file abbreviates.
  if (own) return isAlone && identityOf(folder) === own && !fansubIn(stem) ? [stem, folder] : [stem];
  if (isAlone && /^[sd\d]/.test(identityOf(folder) ?? "") && !EPISODE_WORD.test(stem)) return [folder];
  return [stem, ...folders.slice(0, 3)];
}

/** Above 0 if it corrects an earlier release. A pack may say so for all its files. */
function revisionOf({ stem, folders: [folder = ""] }, { properCount = 0 }) {
  const version = fansubIn(stem)?.version ?? VERSION.exec(stem)?.[1] ?? 1;
  const tags = SEASON.test(folder) ? folder.slice(folder.search(SEASON)) : "";
  const isMeant = CORRECTION.test(`${folder}/${stem}`);
  return Math.max(isMeant ? properCount : 0, version - 1, +/\b(?:PROPER|REPACK)\b/.test(tags));
}

function seasonIn(folder = "") {
  const found = SEASON.exec(folder);
  // Neither end of S01-S03 is the season of a file.
  const isRange = found && /^[-+&]s?\d{1,2}(?!\d)/i.test(folder.slice(found.index + found[0].length));
  return found && !isRange ? +found[0].match(/\d+/)[0] : undefined;
}

function asFansub({ stem, folders }, guess) {
  const { title, first, last = first } = fansubIn(stem) ?? {};
  if (!title || (guess.type === "movie" && guess.year === +first)) return null;
  const [, short, long] = FANSUB_SEASON.exec(title) ?? [];
  return {
    ...showOf(cleaned(title.replace(FANSUB_SEASON, ""))),
    rule: "numbered episode",
    season: +(short ?? long ?? seasonIn(folders[0]) ?? 1),
    episodes: [+first, +last],
  };
}

function asEpisode(video, guess) {
  const { stem, folders, levels } = video;
  if (guess.type !== "episode" || isSequel(stem, guess)) return null;
  const isMarked = levels.some((level) => EPISODE.test(level));
  const hasSeason = levels.some((level) => SEASON.test(level));
  const endOf = (level) => (EPISODE.exec(level) ?? DATE.exec(level) ?? SEASON.exec(level))?.index;
  // A pack's files are often named in lower case, and for short: grp-nw-s01e02.
  const ofPack = isMarked && stem === stem.toLowerCase() && titleIn(folders.slice(0, 1), {}, endOf);
  const spelled = ofPack || titleIn([...levels, ...folders], guess, endOf);
  const guessed = guess.title && [guess.title, guess.country, guess.year].filter(Boolean).join(" ");
  const show = showOf(spelled ?? guessed ?? "");
  if (guess.date && !isMarked && !(guess.episode !== undefined && EPISODE_WORD.test(stem))) {
    const isSure = isRelease(guess) || hasSeason;
    return isSure ? { ...show, rule: "dated episode", season: +guess.date.slice(0, 4), date: guess.date } : null;
  }
  const { season, episode } = isMarked ? guess : unmarkedNumbers(video, guess, hasSeason);
  if (episode === undefined || Array.isArray(season)) return null;
  const rule = season === undefined ? "numbered episode" : "episode";
  return { ...show, rule, season: season ?? 1, episodes: [episode].flat() };
}

/** Any number passes with guessit for an episode's: a camera's, a lecture's, or a random name's. */
function unmarkedNumbers({ stem, folders }, guess, hasSeason) {
  if (/^(?=.*\d)[a-z\d]{12,}$/i.test(stem) || SPECIAL.test(stem)) return {};
  const leading = seasonIn(folders[0]) === undefined ? undefined : /^\d\d?(?=[ ._-]+\D|$)/.exec(stem)?.[0];
  const { season, year, episode = leading && +leading } = guess;
  if (hasSeason && season !== undefined) return { season, episode };
  const isWorded = EPISODE_WORD.test(stem) && (season !== undefined || isRelease(guess) || /第\d+[集話话]/.test(stem));
  if (isWorded) return { season: season === year ? undefined : season, episode };
  const isTagged = guess.source || guess.videoCodec || (isRelease(guess) && /^\[| - \d/.test(stem));
  if (!isTagged || (season !== undefined && guess.episodeTitle)) return {};
  if (season === undefined || season === year) return { episode };
  return episode > MOST_EPISODES ? { episode: season * 100 + episode } : { season, episode };
}

/** As in "Open Season 2 2008": half of an episode's number, and then a year. */
function isSequel(stem, { season, episode }) {
  const title = stem.slice(0, yearIn(stem)?.index ?? 0);
  return (season === undefined) !== (episode === undefined) && /\b(?:season|episode)[ ._]\d/i.test(title);
}

function asFilm({ stem, folders, levels, isAlone }, guess) {
  const { year = isSequel(stem, guess) ? +yearIn(stem)[0] : undefined } = guess;
  const isOfShow = levels.some((level) => SEASON.test(level) || EPISODE.test(level));
  if (!(isSequel(stem, guess) || (guess.type === "movie" && !isOfShow)) || Array.isArray(year)) return null;
  const disc = DISC_FOLDER.exec(folders[0] ?? "")?.[1] ?? DISC_FOLDER.exec(stem)?.[1];
  const part = guess.cd ?? PART.exec(stem)?.slice(1).find(Boolean) ?? (disc && +disc);
  // A folder's name is only that of its main file, or of its discs.
  const isNamed = identityOf(stem) || levels.length === 1 || part || (isAlone && folders[0].includes(year));
  if (year && !isNamed) return null;
  // "Holiday 2019" is no film, and most of a fansub group's videos without a number are extras.
  const isDated = year && levels.some((level) => new RegExp(`[([]${year}[)\\]]|\\.${year}$`).test(level));
  if (!(isDated || (year ? isRelease(guess) : guess.source && !stem.startsWith("[")))) return null;
  // Without a year, "Part 1" is as likely a serial's.
  if (!year && guess.part && !part) return null;
  const spelled = year && titleIn([...levels, ...folders], guess, (level) => level.lastIndexOf(year));
  const title = spelled
    ? spelled.replace(EDITION, "")
    : cleaned(`${guess.title ?? ""} ${guess.part && !part ? `Part ${guess.part}` : ""}`);
  // A collection numbers its films.
  return { rule: "film", isFilm: true, title: capitalised(title.replace(/^0\d(?:\.| -)? /, "")), year, part };
}

function isRelease({ source, screenSize, videoCodec, crc32, releaseGroup }) {
  return Boolean(source || screenSize || videoCodec || (crc32 && releaseGroup));
}

// Built from ../src by `npm run --prefix fixtures build`.

// src/index.js
import { commands, config, hooks, plan as plan2 } from "motrix:plugin-api";

// src/followers.js
import { releases } from "motrix:plugin-api";

// src/titles.js
var SMALL_WORDS = new Set("a an and at by for in of on or the to vs".split(" "));
function titleIn(levels, guess, endOf) {
  const wanted = letters([guess.title ?? ""].flat()[0].toString());
  const titles = levels.map((level) => cleaned(level.slice(0, Math.max(endOf(level) ?? 0, 0))));
  const isLower = (title) => +(title === title.toLowerCase());
  return titles.filter((title) => title && letters(title).includes(wanted)).sort((a, b) => letters(a).length - letters(b).length || isLower(a) - isLower(b))[0];
}
function cleaned(text) {
  const bare = text.replace(/^(?:\s*(?:\[[^\]]*\]|【[^】]*】|www\.[\w.-]+\s+-))+[\s-]*/, "").replace(/[\s._,([-]+$/, "");
  const spaced = bare.includes(" ") ? bare : bare.replace(
    /(?<![^._])(?:\p{Lu}\.)+\p{Lu}(?:\.|(?![^_]))|\./gu,
    (found) => found === "." ? " " : found.replace(/\.$/, ". ")
  );
  return spaced.replace(/[_\s]+/g, " ").trim();
}
function showOf(text) {
  const [, title, country, year] = /^(.*?)(?: \(?(US|UK|AU|NZ)\)?)?(?: \(?((?:19|20)\d\d)\)?)?$/s.exec(text);
  return { title: capitalised(title), country, year };
}
function capitalised(title) {
  if (title !== title.toLowerCase()) return title;
  return title.replace(
    /[^ -]+/g,
    (word, at) => at > 0 && SMALL_WORDS.has(word) ? word : word.replace(/^./u, (first) => first.toUpperCase())
  );
}
function letters(text) {
  return text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
}

// src/marks.js
var mark = (source) => new RegExp(`(?<![\\p{L}\\p{N}])(?:${source})`, "iu");
var EPISODE = mark(String.raw`s\d{1,4}[ ._-]{0,3}ep?\d{1,4}|\d{1,2}x\d{2,3}(?![\dp])`);
var DATE = mark(String.raw`(?:19|20)\d\d[ ._-][01]\d[ ._-][0-3]\d(?!\d)`);
var SEASON = mark(
  String.raw`(?:s|(?:season|series|saison|staffel|temporada|сезон)[ ._]?)\d{1,2}(?![\p{L}\p{N}])`
);
var YEAR = /(?<![\p{L}\p{N}])(?:19|20)\d\d(?![\p{L}\p{N}])/gu;
var NUMBERS = String.raw`(?<first>\d{1,4})(?:-(?<last>\d{1,4}))?(?:v(?<version>\d))?(?:[ _]+END)?`;
var FANSUBS = [
  // [Group] Title S2 - 05v2 [1080p], where guessit takes a number in the title for the episode.
  String.raw`^\[[^\]]+\][ _]*(?<title>[^[\]]+?)[ _]-[ _]${NUMBERS}(?=[ _]*(?:[[(]|-[ _]\D|$))`,
  // [Group][Title][05][1080p], where it finds no title.
  String.raw`^[[【][^\]】]+[\]】]\[(?<title>[^[\]]+)\]\[(?!(?:19|20)\d\d|720|1080)${NUMBERS}\]`
].map((source) => new RegExp(source, "i"));
function fansubIn(name) {
  return EPISODE.test(name) ? void 0 : FANSUBS.map((each) => each.exec(name)?.groups).find(Boolean);
}
function yearIn(name) {
  return [...name.matchAll(YEAR)].findLast(({ index }) => cleaned(name.slice(0, index)));
}
function identityOf(name) {
  if (fansubIn(name)) return "fansub";
  const found = EPISODE.exec(name) ?? DATE.exec(name);
  if (found) return cleaned(name.slice(0, found.index)) ? found[0].toLowerCase() : void 0;
  return yearIn(name) && `year ${yearIn(name)[0]}`;
}

// src/paths.js
var VIDEO = /\.(?:3gp|avi|divx|flv|m2ts|m4v|mkv|mov|mp4|mpeg|mpg|ogm|ogv|ts|webm|wmv)$/i;
var SUBTITLE = /\.(?:ass|idx|smi|srt|ssa|sub|sup|ttml|vtt)$/i;
var isVideo = ({ path, size }) => VIDEO.test(path) && !(/\.ts$/i.test(path) && size > 0 && size < 2 ** 20);
var folderOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);
var stemOf = (path) => path.replace(/\.[^./]*$/, "");
var extensionOf = (path) => path.slice(stemOf(path).length).toLowerCase();

// src/unwanted.js
var HIDDEN = /(?:^|\/)(?:\.|__MACOSX\/|@eaDir\/)/;
var DISC = /(?:^|\/)(?:BDMV|VIDEO_TS)\//i;
var SAMPLES = [
  /(?:^|\/)samples?\/|(?:^|\/)sample[-_][^/]*$|(?<![\p{L}\p{N}]|\b(?:the|a).)sample[\])]?$/iu,
  // With a capital, it starts a title.
  /(?:^|\/)sample\.[^/]*$/
];
var EXTRA_FOLDER = /\/(?:extras?|featurettes?|bonus|trailers?|interviews?|(?:behind.the|deleted).scenes|NC|SPs|menus?)\//i;
var EXTRAS = [
  /(?:-(?:trailer|featurette|interview|deleted|behindthescenes)|(?:^|\/)trailer)$|\bNC(?:OP|ED)\d*\b[^/]*$/i,
  // Anime's openings, endings and advertisements.
  /(?: - |\[)(?:OP|ED|PV|CM|Menu) ?\d*(?: ?[[(\]][^/]*)?$/
];
var SAMPLE_TAG = /^[\W_]*sample[\W_]+\d{3,4}[pi]|\d{3,4}[pi].*[\W_]sample(?![a-z])/i;
var EXTRA_TAG = /(?<![a-z])(?:deleted.scenes?|featurettes?)(?![a-z])/i;
var FILM_EXTRA_TAG = /(?<![a-z])(?:trailer|teaser|making.of|behind.the.scenes)(?![a-z])|^[\W_]*(?:extras|bonus)\b/i;
function whyNotFiled(path) {
  const stem = stemOf(path);
  const name = stem.slice(stem.lastIndexOf("/") + 1);
  const episode = EPISODE.exec(name);
  const identity = episode ?? yearIn(name);
  const tags = identity ? name.slice(identity.index + identity[0].length) : "";
  if (HIDDEN.test(stem)) return "hidden";
  if (SAMPLES.some((each) => each.test(stem)) || SAMPLE_TAG.test(tags)) return "sample";
  if (/^s0+\D/i.test(episode?.[0] ?? "")) return void 0;
  if (EXTRA_FOLDER.test(stem) || EXTRAS.some((each) => each.test(stem)) || EXTRA_TAG.test(tags)) return "extra";
  if (!episode && FILM_EXTRA_TAG.test(tags)) return "extra";
  return DISC.test(stem) ? "disc" : void 0;
}

// src/followers.js
var COMPANION = /\.(?:json|description|jpe?g|png|webp)$/i;
var SOUND = /\.(?:mka|ac3|dts)$/i;
var SUBTITLE_FOLDER = /(?<=^|\/)sub(?:s|titles?)?\/.*/is;
var FLAG = /^(?:forced|sdh|cc|hi|default)$/i;
var LANGUAGE_TAG = /^[a-z]{2}(?:-[A-Za-z]{2,4}|-\d{3})?$/;
var only = (list) => list?.length === 1 ? list[0] : void 0;
var key = (text) => text.normalize("NFC").toLowerCase();
var parentOf = (path) => path.split("/").at(-2) ?? "";
function followersOf(videos, files) {
  const byPath = Map.groupBy(videos, ({ file }) => key(stemOf(file.path)));
  const byStem = Map.groupBy(videos, ({ stem }) => key(stem));
  const byNumbers = Map.groupBy(videos, ({ stem }) => numbered(stem)?.numbers ?? "");
  const byFolder = Map.groupBy(
    videos.filter(({ to }) => to),
    ({ file }) => folderOf(file.path)
  );
  return files.flatMap((file) => {
    const [folder, isSubtitle] = [folderOf(file.path), SUBTITLE.test(file.path)];
    const mayBeApart = isSubtitle || SOUND.test(file.path);
    if (!(mayBeApart || COMPANION.test(file.path))) return [];
    const name = stemOf(file.path).slice(folder.length);
    for (let end = name.length; end > 0; end = name.lastIndexOf(".", end - 1)) {
      const [start, suffix] = [key(name.slice(0, end)), name.slice(end)];
      const video2 = byPath.get(key(folder) + start)?.find(({ to }) => to) ?? (mayBeApart && only(byStem.get(start)));
      if (video2) return [{ file, video: video2, suffix, tags: isSubtitle ? suffix : void 0 }];
    }
    if (!isSubtitle || whyNotFiled(file.path)) return [];
    const own = numbered(name) ?? numbered(parentOf(file.path));
    const lone = only(byFolder.get(folder.replace(SUBTITLE_FOLDER, "")));
    const video = only(byStem.get(key(parentOf(file.path)))) ?? only(byNumbers.get(own?.numbers)?.filter(({ title = "" }) => mayStandFor(own.title, title))) ?? (lone && !contradicts(name, own, lone) ? lone : void 0);
    return video ? [{ file, video, tags: name }] : [];
  });
}
function numbered(name) {
  const [found, fansub] = [EPISODE.exec(name), fansubIn(name.replace(/(?:\.[a-z-]+)+$/i, ""))];
  if (found) return { numbers: found[0].match(/\d+/g).map(Number).join(), title: cleaned(name.slice(0, found.index)) };
  return fansub && { numbers: `${+fansub.first}`, title: fansub.title };
}
function mayStandFor(short, title) {
  const initials = letters(title.replace(/(?<=\S)\S+/gu, ""));
  const [ours, theirs] = [letters(key(short)), letters(key(title))];
  return theirs.includes(ours) || ours.includes(theirs) || ours.endsWith(initials);
}
function contradicts(name, own, { isFilm, year, title, season, episodes }) {
  if (isFilm) return Boolean(own) || year && +(yearIn(name)?.[0] ?? year) !== year;
  return own && !(own.numbers === `${season},${episodes?.[0]}` && mayStandFor(own.title, title));
}
async function named(followers) {
  const tagged = followers.map((follower) => ({ ...follower, ...tagsIn(follower) }));
  const words = [...new Set(tagged.flatMap(({ word, folderWord }) => [word, folderWord]).filter(Boolean))];
  const guesses = await releases.parse(words.map((word) => `Film.2000.${word}.srt`));
  const languages = new Map(words.map((word, index) => [word, guesses[index]?.subtitleLanguage]));
  const languageOf = (word) => {
    const language = LANGUAGE_TAG.test(word) ? word : languages.get(word);
    return typeof language === "string" && language !== "und" ? language : void 0;
  };
  const taken = /* @__PURE__ */ new Map();
  return tagged.map(({ file, video: { library, to, revision }, suffix = "", tags = "", word, folderWord, flags }) => {
    const unknown = /^(?:\d+_\p{L}+|[^\p{ASCII}]+)$/u.test(tags) ? word : void 0;
    const language = languageOf(word) ?? (word && suffix ? void 0 : languageOf(folderWord) ?? unknown);
    const marks = [language, ...flags].map((tag) => tag ? `.${tag}` : "").join("");
    const [stem, extension] = [to + (language || !suffix ? marks : suffix), extensionOf(file.path)];
    const wanted = `${library}/${stem}${extension}`.toLowerCase();
    const count = taken.set(wanted, (taken.get(wanted) ?? 0) + 1).get(wanted);
    const rule = SUBTITLE.test(file.path) ? "subtitles of a video" : "follows its video";
    return { file, library, to: `${stem}${count > 1 ? `.${count}` : ""}${extension}`, rule, revision };
  });
}
function tagsIn({ file, tags }) {
  if (tags === void 0) return { word: "", folderWord: "", flags: [] };
  const words = tags.replace(SUBTITLE, "").replace(/(?<=\w )\((?!forced|sdh|cc)[^()]*\)$/i, "").replace(/(?<=\b[a-z]{2})_(?=[A-Z]{2}\b)/, "-").split(/[/._ ()[\]]+|(?<=[^\W_]{3})-/).filter(Boolean).slice(-3);
  const flags = words.length === 1 && /^hi$/i.test(words[0]) ? [] : words.filter((word) => FLAG.test(word));
  const folder = /\/(?:sub(?:s|titles?)?\/(\p{L}+)|(\p{L}+)[ ._]sub(?:s|titles?)?)\/[^/]*$/iu.exec(file.path);
  return {
    word: words.findLast((word) => !flags.includes(word)) ?? "",
    folderWord: folder?.[1] ?? folder?.[2] ?? "",
    flags: flags.map((flag) => flag.toLowerCase())
  };
}

// src/layouts.js
var PLACEHOLDER = /\{([^{}]*)\}/g;
var FILTERS = {
  lower: (text) => text.toLowerCase(),
  upper: (text) => text.toUpperCase(),
  pad: (text) => text && text.padStart(2, "0"),
  first: (text) => [...text].slice(0, 1).join("").toUpperCase()
};
function filled(layout, video) {
  const values = valuesOf(video);
  const levels = layout.split("/").map(
    (level) => level.replace(PLACEHOLDER, (_, placeholder) => {
      const [key2, ...filters] = placeholder.split("|").map((part) => part.trim());
      const value = `${lookUp(values, key2, "placeholder") ?? ""}`;
      return filters.reduce((result, filter) => lookUp(FILTERS, filter, "filter")(result), value);
    }).replace(/[/\p{Cc}]/gu, "_").replace(/ *(?:\(\)|\[\])/g, "").replace(/^[.\s]+|[\s-]+$/g, "")
  );
  return levels.filter(Boolean).join("/") + (video.part ? ` - part${video.part}` : "");
}
function valuesOf({ isFilm, title, year, country, season, episodes = [], date, stem, guess }) {
  const { screenSize: resolution, source, releaseGroup: group } = guess;
  const shared = { title, year, resolution, source, group, original: stem };
  if (isFilm) return { ...shared, edition: guess.edition };
  const ends = [.../* @__PURE__ */ new Set([episodes[0], episodes.at(-1)])].map((each) => FILTERS.pad(`${each ?? ""}`));
  return {
    ...shared,
    show: [title, country && `(${country})`, year && `(${year})`].filter(Boolean).join(" "),
    season,
    episode: date ? date.slice(5) : ends.join("-"),
    number: date ?? `S${FILTERS.pad(`${season}`)}E${ends.join("-E")}`,
    episodeTitle: guess.episodeTitle
  };
}
function checkLayout(layout, isFilm) {
  refuse(/[{}]/.test(layout.replace(PLACEHOLDER, "")), "it has a { or } without its partner");
  refuse(
    /^[/~]|(?:^|\/)\.\.(?:\/|$)/.test(layout),
    "it lies inside the library, so it has no .. and starts with no / or ~"
  );
  refuse(VIDEO.test(layout) || layout.endsWith("/"), "it must end with the file's name, without an extension");
  const one = { isFilm, title: "One", year: 2e3, season: 1, episodes: [1], stem: "one", guess: {} };
  const others = [{ title: "Two" }, ...isFilm ? [] : [{ season: 2 }, { episodes: [2] }]];
  const pathOf = (video) => filled(layout, video);
  const clashes = others.some((change) => pathOf({ ...one, ...change, stem: "two" }) === pathOf(one));
  refuse(
    clashes,
    isFilm ? "two films would get one name; use {title}" : "two episodes would get one name; use {show} and {number}"
  );
}
function lookUp(table, key2, what) {
  refuse(!Object.hasOwn(table, key2), `there is no ${what} "${key2}"; there are ${Object.keys(table).join(", ")}`);
  return table[key2];
}
function refuse(isWrong, problem) {
  if (isWrong) throw new Error(problem);
}

// src/recognising.js
import { releases as releases2 } from "motrix:plugin-api";
var FANSUB_SEASON = /[ _]+(?:s|season )(\d{1,2})$|[ _]+(\d{1,2})(?:st|nd|rd|th) season$/i;
var EPISODE_WORD = /(?<!\p{L})(?:e|ep|episode|folge|серия)[ ._]?\d|\d[ ._]?серия|\d[集話话화]/iu;
var SPECIAL = /\b(?:OVA|OAD|ONA|SP|Special)[ ._]?\d| - \d+\.5\b/;
var VERSION = /(?<=s\d+e\d+)v(\d)(?!\d)/i;
var EDITION = /(?<!^the|^an?)(?:\s+(?:(?:director'?s|final|theatrical|extended|ultimate|special)\s+(?:cut|edition)|extended|unrated|remastered|imax|proper|repack))+$/i;
var DISC_FOLDER = /^(?:cd|dis[ck]|dvd|part)[ ._]?(\d{1,2})$/i;
var PART = /(?<=\d{4}.*)[ ._([-](?:(?:part|pt)[ ._]?(\d)$|dis[ck][ ._]?(\d)(?!\d)|(\d)of\d\b)/i;
var OTHER_WORK = /\.(?:flac|mp3|m4[ab]|ogg|opus|wav|ape|pdf|epub|exe|bin|iso|pak)$/i;
var CORRECTION = /REAL|PROPER|proper|Proper(?![ ._]\p{L}\p{Ll})|RE(?:PACK|RIP)|[Rr]e(?:[Pp]ack|[Rr]ip)/u;
var MOST_EPISODES = 40;
async function recognised(candidates, files) {
  const byFolder = (some) => Map.groupBy(some, ({ path }) => folderOf(path));
  const others = byFolder(files.filter((file) => !isVideo(file)));
  const alone = new Set([...byFolder(candidates)].map(([folder, some]) => mainFile(some, others.get(folder))));
  const videos = candidates.map((file) => {
    const [stem, ...folders] = stemOf(file.path).normalize("NFC").split("/").reverse();
    const video = { file, stem, folders, isAlone: alone.has(file), revision: 0 };
    return { ...video, levels: tellingLevels(video) };
  });
  const readable = (level) => level.replace(VERSION, "").replace(/(?<=\d{4}.*)\b\dof\d\b/, "");
  const guesses = await releases2.parse(videos.map(({ levels }) => `${levels.map(readable).reverse().join("/")}.mkv`));
  return videos.map((video, index) => {
    const guess = guesses[index];
    const found = guess && (asFansub(video, guess) ?? asEpisode(video, guess) ?? asFilm(video, guess));
    return found?.title ? { ...video, guess, revision: revisionOf(video, guess), ...found } : video;
  });
}
function mainFile(videos, others = []) {
  const sizeOf = (files) => files.reduce((sum, { size }) => sum + size, 0);
  const [largest, ...rest] = videos.toSorted((a, b) => b.size - a.size);
  const isIncidental = sizeOf(others.filter(({ path }) => OTHER_WORK.test(path))) > largest.size;
  return !isIncidental && (rest.length === 0 || largest.size > 10 * sizeOf(rest)) ? largest : void 0;
}
function tellingLevels({ stem, folders, isAlone }) {
  const [folder = ""] = folders;
  const own = identityOf(stem);
  if (own) return isAlone && identityOf(folder) === own && !fansubIn(stem) ? [stem, folder] : [stem];
  if (isAlone && /^[sd\d]/.test(identityOf(folder) ?? "") && !EPISODE_WORD.test(stem)) return [folder];
  return [stem, ...folders.slice(0, 3)];
}
function revisionOf({ stem, folders: [folder = ""] }, { properCount = 0 }) {
  const version = fansubIn(stem)?.version ?? VERSION.exec(stem)?.[1] ?? 1;
  const tags = SEASON.test(folder) ? folder.slice(folder.search(SEASON)) : "";
  const isMeant = CORRECTION.test(`${folder}/${stem}`);
  return Math.max(isMeant ? properCount : 0, version - 1, +/\b(?:PROPER|REPACK)\b/.test(tags));
}
function seasonIn(folder = "") {
  const found = SEASON.exec(folder);
  const isRange = found && /^[-+&]s?\d{1,2}(?!\d)/i.test(folder.slice(found.index + found[0].length));
  return found && !isRange ? +found[0].match(/\d+/)[0] : void 0;
}
function asFansub({ stem, folders }, guess) {
  const { title, first, last = first } = fansubIn(stem) ?? {};
  if (!title || guess.type === "movie" && guess.year === +first) return null;
  const [, short, long] = FANSUB_SEASON.exec(title) ?? [];
  return {
    ...showOf(cleaned(title.replace(FANSUB_SEASON, ""))),
    rule: "numbered episode",
    season: +(short ?? long ?? seasonIn(folders[0]) ?? 1),
    episodes: [+first, +last]
  };
}
function asEpisode(video, guess) {
  const { stem, folders, levels } = video;
  if (guess.type !== "episode" || isSequel(stem, guess)) return null;
  const isMarked = levels.some((level) => EPISODE.test(level));
  const hasSeason = levels.some((level) => SEASON.test(level));
  const endOf = (level) => (EPISODE.exec(level) ?? DATE.exec(level) ?? SEASON.exec(level))?.index;
  const ofPack = isMarked && stem === stem.toLowerCase() && titleIn(folders.slice(0, 1), {}, endOf);
  const spelled = ofPack || titleIn([...levels, ...folders], guess, endOf);
  const guessed = guess.title && [guess.title, guess.country, guess.year].filter(Boolean).join(" ");
  const show = showOf(spelled ?? guessed ?? "");
  if (guess.date && !isMarked && !(guess.episode !== void 0 && EPISODE_WORD.test(stem))) {
    const isSure = isRelease(guess) || hasSeason;
    return isSure ? { ...show, rule: "dated episode", season: +guess.date.slice(0, 4), date: guess.date } : null;
  }
  const { season, episode } = isMarked ? guess : unmarkedNumbers(video, guess, hasSeason);
  if (episode === void 0 || Array.isArray(season)) return null;
  const rule = season === void 0 ? "numbered episode" : "episode";
  return { ...show, rule, season: season ?? 1, episodes: [episode].flat() };
}
function unmarkedNumbers({ stem, folders }, guess, hasSeason) {
  if (/^(?=.*\d)[a-z\d]{12,}$/i.test(stem) || SPECIAL.test(stem)) return {};
  const leading = seasonIn(folders[0]) === void 0 ? void 0 : /^\d\d?(?=[ ._-]+\D|$)/.exec(stem)?.[0];
  const { season, year, episode = leading && +leading } = guess;
  if (hasSeason && season !== void 0) return { season, episode };
  const isWorded = EPISODE_WORD.test(stem) && (season !== void 0 || isRelease(guess) || /第\d+[集話话]/.test(stem));
  if (isWorded) return { season: season === year ? void 0 : season, episode };
  const isTagged = guess.source || guess.videoCodec || isRelease(guess) && /^\[| - \d/.test(stem);
  if (!isTagged || season !== void 0 && guess.episodeTitle) return {};
  if (season === void 0 || season === year) return { episode };
  return episode > MOST_EPISODES ? { episode: season * 100 + episode } : { season, episode };
}
function isSequel(stem, { season, episode }) {
  const title = stem.slice(0, yearIn(stem)?.index ?? 0);
  return season === void 0 !== (episode === void 0) && /\b(?:season|episode)[ ._]\d/i.test(title);
}
function asFilm({ stem, folders, levels, isAlone }, guess) {
  const { year = isSequel(stem, guess) ? +yearIn(stem)[0] : void 0 } = guess;
  const isOfShow = levels.some((level) => SEASON.test(level) || EPISODE.test(level));
  if (!(isSequel(stem, guess) || guess.type === "movie" && !isOfShow) || Array.isArray(year)) return null;
  const disc = DISC_FOLDER.exec(folders[0] ?? "")?.[1] ?? DISC_FOLDER.exec(stem)?.[1];
  const part = guess.cd ?? PART.exec(stem)?.slice(1).find(Boolean) ?? (disc && +disc);
  const isNamed = identityOf(stem) || levels.length === 1 || part || isAlone && folders[0].includes(year);
  if (year && !isNamed) return null;
  const isDated = year && levels.some((level) => new RegExp(`[([]${year}[)\\]]|\\.${year}$`).test(level));
  if (!(isDated || (year ? isRelease(guess) : guess.source && !stem.startsWith("[")))) return null;
  if (!year && guess.part && !part) return null;
  const spelled = year && titleIn([...levels, ...folders], guess, (level) => level.lastIndexOf(year));
  const title = spelled ? spelled.replace(EDITION, "") : cleaned(`${guess.title ?? ""} ${guess.part && !part ? `Part ${guess.part}` : ""}`);
  return { rule: "film", isFilm: true, title: capitalised(title.replace(/^0\d(?:\.| -)? /, "")), year, part };
}
function isRelease({ source, screenSize, videoCodec, crc32, releaseGroup }) {
  return Boolean(source || screenSize || videoCodec || crc32 && releaseGroup);
}

// src/deciding.js
var NOT_RECOGNISED = "not recognised";
var WARNINGS = {
  [NOT_RECOGNISED]: "Not filed: its name is neither an episode's nor a film's.",
  outranked: "Not filed: a later or larger file of this download is the same episode or film.",
  disc: "Not filed: it is part of a disc's folders."
};
async function decide(files, settings, admitted = (decision) => decision) {
  const decisions = /* @__PURE__ */ new Map();
  const hasVideo = files.some(isVideo);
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
  const followers = hasVideo ? followersOf(videos, files) : videos.map((video) => ({ video, file: video.file, tags: video.file.path }));
  for (const wanted of await named(followers.filter(({ video }) => video.to)))
    decisions.set(wanted.file, await admitted(wanted));
  return files.map((file) => decisions.get(file) ?? { file, rule: "belongs to no video that was filed" });
}
function warnedIfVideo(decisions) {
  const weighed = decisions.map(({ file }) => file).filter(({ decision }) => !decision || decision.path);
  const sizeOf = (files) => files.reduce((sum, { size }) => sum + size, 0);
  if (2 * sizeOf(weighed.filter(isVideo)) < sizeOf(weighed)) {
    return decisions.map((each) => each.rule === NOT_RECOGNISED ? { ...each, warning: void 0 } : each);
  }
  if (decisions.some(({ warning: warning2 }) => warning2)) return decisions;
  const warning = "Not filed: it is a sample or an extra, and came without its episode or film.";
  return decisions.map((each) => ["sample", "extra"].includes(each.rule) ? { ...each, warning } : each);
}

// src/holdings.js
import { plan } from "motrix:plugin-api";
var ALREADY_HELD = "already in the library";
async function admission() {
  const libraries = new Map((await plan.libraries()).map((each) => [each.name, each]));
  const listings = /* @__PURE__ */ new Map();
  async function namesakes(library, folders, name, isDirectory) {
    const where = [library, ...folders].join("/");
    if (!listings.has(where)) listings.set(where, Map.groupBy(await plan.folder(library, folders.join("/")), keyOf));
    return listings.get(where).get(keyOf({ name, isDirectory })) ?? [];
  }
  return async (decision) => {
    const { file, library, to, revision } = decision;
    if (!libraries.has(library)) {
      return { file, rule: "no library", warning: `Not filed: the settings have no [libraries.${library}].` };
    }
    const [levels, folders] = [to.split("/"), []];
    const name = levels.pop();
    for (const level of levels) {
      const names = (await namesakes(library, folders, level, true)).map((each) => each.name);
      folders.push(names.includes(level) ? level : names.sort()[0] ?? level);
    }
    const inFolder = (each) => [...folders, each].join("/");
    const held = await namesakes(library, folders, name, false);
    const twin = held.find((each) => each.size === file.size && extensionOf(each.name) === extensionOf(name));
    const admitted = { ...decision, to: inFolder(twin?.name ?? name) };
    const mayReplace = revision > 0 && libraries.get(library).allowReplace;
    if (held.length > 0 && mayReplace) return { ...admitted, replaces: inFolder((twin ?? held[0]).name) };
    if (held.length === 0 || twin) return admitted;
    const advice = revision > 0 ? ` To let this one replace it, set libraries.${library}.allow_replace.` : "";
    return { file, rule: ALREADY_HELD, warning: `Not filed: the library has another ${held[0].name}.${advice}` };
  };
}
function keyOf({ name, isDirectory }) {
  if (isDirectory) return `${loosely(name)}/`;
  return `${loosely(stemOf(name))}/${VIDEO.test(name) ? "video" : extensionOf(name)}`;
}
function loosely(name) {
  return name.normalize("NFD").toLowerCase().replace(/(?<=[a-z])[\u0300-\u036f]+/g, "").replaceAll("&", "and").replace(/\d+/g, (digits) => `<${digits.replace(/^0+/, "")}>`).replace(/[\s.,:_()-]|['’!?](?!['’!?]*(?:$| s<))/g, "");
}

// src/index.js
hooks.beforeFinalize(async () => {
  const isOpen = ({ archive, decision }) => !decision?.leave && (!decision?.path || archive !== void 0 && !decision.library);
  const decisions = await decide((await plan2.files()).filter(isOpen), await config.getAll(), await admission());
  const filesAny = decisions.some(({ to }) => to);
  const wantsUnpacked = !filesAny && !decisions.some(({ rule }) => rule === ALREADY_HELD);
  await plan2.decide(
    (filesAny ? decisions : warnedIfVideo(decisions)).flatMap(({ file: { id, decision }, library, to, replaces, rule, warning }) => {
      if (to) return { file: id, library, path: to, replaces, rule };
      if (decision?.path) {
        const isKept = wantsUnpacked || rule === NOT_RECOGNISED;
        if (!isKept) return { file: id, leave: true, rule, warning };
        return warning ? { ...decision, rule, warning } : [];
      }
      if (decision && !warning) return filesAny ? { ...decision, leave: true } : [];
      return { file: id, leave: filesAny, rule, warning };
    })
  );
});
commands.register("hookrun.library.preview", async ({ files: paths }) => {
  const files = paths.map((path) => ({ path, size: 0 }));
  const decisions = await decide(files, await config.getAll());
  return files.map(({ path }, index) => {
    const { library = null, to = null, rule = "no video" } = decisions[index] ?? {};
    return { file: path, library, path: to, rule };
  });
});
commands.register(
  "hookrun.library.checkSettings",
  (settings) => ["episodeLayout", "filmLayout"].flatMap((key2) => {
    try {
      if (key2 in settings) checkLayout(settings[key2], key2 === "filmLayout");
      return [];
    } catch (error) {
      return [`\`${key2}\`: ${error.message}`];
    }
  })
);

// The templates that give an episode or a film its place.

import { VIDEO } from "./paths.js";

const PLACEHOLDER = /\{([^{}]*)\}/g;
const FILTERS = {
  lower: (text) => text.toLowerCase(),
  upper: (text) => text.toUpperCase(),
  pad: (text) => text && text.padStart(2, "0"),
  first: (text) => [...text].slice(0, 1).join("").toUpperCase(),
};

/** A path without its extension. Whatever a download is called, it adds no level and hides nothing. */
export function filled(layout, video) {
  const values = valuesOf(video);
  const levels = layout.split("/").map((level) =>
    level
      .replace(PLACEHOLDER, (_, placeholder) => {
        const [key, ...filters] = placeholder.split("|").map((part) => part.trim());
        const value = `${lookUp(values, key, "placeholder") ?? ""}`;
        return filters.reduce((result, filter) => lookUp(FILTERS, filter, "filter")(result), value);
      })
      .replace(/[/\p{Cc}]/gu, "_")
      // What stood around a value that is missing.
      .replace(/ *(?:\(\)|\[\])/g, "")
      .replace(/^[.\s]+|[\s-]+$/g, ""),
  );
  return levels.filter(Boolean).join("/") + (video.part ? ` - part${video.part}` : "");
}

function valuesOf({ isFilm, title, year, country, season, episodes = [], date, stem, guess }) {
  const { screenSize: resolution, source, releaseGroup: group } = guess;
  const shared = { title, year, resolution, source, group, original: stem };
  if (isFilm) return { ...shared, edition: guess.edition };
  const ends = [...new Set([episodes[0], episodes.at(-1)])].map((each) => FILTERS.pad(`${each ?? ""}`));
  return {
    ...shared,
    show: [title, country && `(${country})`, year && `(${year})`].filter(Boolean).join(" "),
    season,
    episode: date ? date.slice(5) : ends.join("-"),
    number: date ?? `S${FILTERS.pad(`${season}`)}E${ends.join("-E")}`,
    episodeTitle: guess.episodeTitle,
  };
}

export function checkLayout(layout, isFilm) {
  refuse(/[{}]/.test(layout.replace(PLACEHOLDER, "")), "it has a { or } without its partner");
  refuse(
    /^[/~]|(?:^|\/)\.\.(?:\/|$)/.test(layout),
    "it lies inside the library, so it has no .. and starts with no / or ~",
  );
  refuse(VIDEO.test(layout) || layout.endsWith("/"), "it must end with the file's name, without an extension");
  const one = { isFilm, title: "One", year: 2000, season: 1, episodes: [1], stem: "one", guess: {} };
  const others = [{ title: "Two" }, ...(isFilm ? [] : [{ season: 2 }, { episodes: [2] }])];
  const pathOf = (video) => filled(layout, video);
  const clashes = others.some((change) => pathOf({ ...one, ...change, stem: "two" }) === pathOf(one));
  refuse(
    clashes,
    isFilm ? "two films would get one name; use {title}" : "two episodes would get one name; use {show} and {number}",
  );
}

function lookUp(table, key, what) {
  refuse(!Object.hasOwn(table, key), `there is no ${what} "${key}"; there are ${Object.keys(table).join(", ")}`);
  return table[key];
}

function refuse(isWrong, problem) {
  if (isWrong) throw new Error(problem);
}

// A title as it is spelled in a name.

const SMALL_WORDS = new Set("a an and at by for in of on or the to vs".split(" "));

/** All that precedes the numbers. guessit leaves out words that it knows, as in "Dune Part Two". */
export function titleIn(levels, guess, endOf) {
  const wanted = letters([guess.title ?? ""].flat()[0].toString());
  const titles = levels.map((level) => cleaned(level.slice(0, Math.max(endOf(level) ?? 0, 0))));
  const isLower = (title) => +(title === title.toLowerCase());
  return titles
    .filter((title) => title && letters(title).includes(wanted))
    .sort((a, b) => letters(a).length - letters(b).length || isLower(a) - isLower(b))[0];
}

export function cleaned(text) {
  const bare = text
    .replace(/^(?:\s*(?:\[[^\]]*\]|【[^】]*】|www\.[\w.-]+\s+-))+[\s-]*/, "")
    .replace(/[\s._,([-]+$/, "");
  // In a name with spaces a dot is meant, and so are those of S.H.I.E.L.D.
  const spaced = bare.includes(" ")
    ? bare
    : bare.replace(/(?<![^._])(?:\p{Lu}\.)+\p{Lu}(?:\.|(?![^_]))|\./gu, (found) =>
        found === "." ? " " : found.replace(/\.$/, ". "),
      );
  return spaced.replace(/[_\s]+/g, " ").trim();
}

/** A year or a country at its end tells a show from its namesake. */
export function showOf(text) {
  const [, title, country, year] = /^(.*?)(?: \(?(US|UK|AU|NZ)\)?)?(?: \(?((?:19|20)\d\d)\)?)?$/s.exec(text);
  return { title: capitalised(title), country, year };
}

export function capitalised(title) {
  if (title !== title.toLowerCase()) return title;
  return title.replace(/[^ -]+/g, (word, at) =>
    at > 0 && SMALL_WORDS.has(word) ? word : word.replace(/^./u, (first) => first.toUpperCase()),
  );
}

export function letters(text) {
  return text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
}

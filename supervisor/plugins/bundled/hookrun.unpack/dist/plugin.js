// Unpacks a download's archives, so that the plugins after it see what they hold.

import { archives, config, hooks, plan } from "motrix:plugin-api";

// Each gives the name that an archive's parts share, and this part's place among them.
const PARTS = [
  [/^(.*)\.part(\d+)\.rar$/is, (name, number) => [`${name}.part.rar`, number - 1]],
  // The .zip holds the end of these, and comes first only to give them its name.
  [/^(.*)\.z(\d\d)$/is, (name, number) => [`${name}.zip`, +number]],
  [
    /^(.*)\.([r-y])(\d\d)$/is,
    (name, letter, number) => [`${name}.rar`, (parseInt(letter, 36) - 27) * 100 + +number + 1],
  ],
  [/^(.*\.(?:7z|zip|rar|tar(?:\.\w+)?))\.(\d{3})$/is, (name, number) => [`${name}.split`, number - 1]],
  [/^(.*\.(?:7z|zip|rar|tgz|tbz2?|txz|tar(?:\.(?:gz|bz2|xz|zst))?))$/is, (name) => [name, 0]],
];
const LITTER = /(?:^|\/)(?:__MACOSX\/|\.DS_Store$)/;

hooks.beforeFinalize(async (ctx) => {
  const { categories, encoding } = await config.getAll();
  const folded = (text) => text.normalize("NFC").trim().toLowerCase();
  if (categories.length > 0 && !categories.map(folded).includes(folded(ctx.task.category ?? ""))) return;

  const downloaded = await plan.files();
  const opened = await unpackAll(archivesIn(downloaded), encoding);
  if (opened.length === 0) return;
  // Releases wrap a RAR in a zip, and their subtitles in two RARs. Any other inner archive is content.
  const inner = archivesIn((await plan.files()).slice(downloaded.length)).filter(({ name }) => name.endsWith(".rar"));
  const spent = new Set(await unpackAll(inner, encoding));

  const sizes = new Map(downloaded.map(({ path, size }) => [path, size]));
  const folder = ctx.filePath.slice(ctx.task.saveDir.replace(/\/*$/, "/").length, ctx.filePath.lastIndexOf("/") + 1);
  const listed = await plan.files();
  const names = new Map(listed.map(({ id, path }) => [id, path]));
  const decisions = listed.slice(downloaded.length).map(({ id, path, size, archive, decision }) => {
    if (spent.has(id)) return { file: id, leave: true, rule: "an archive in an archive" };
    if (LITTER.test(path)) return { file: id, leave: true, rule: "macOS's own" };
    if (earlierPlaces(path, names.get(archive)).some((place) => sizes.get(place) === size)) {
      return { file: id, leave: true, rule: "already unpacked" };
    }
    return { file: id, path: folder + path, rule: "unpacked", warning: decision?.warning };
  });
  await plan.decide(decisions);
});

/** Beside its archive, or in the folder that it got when that archive was a download of its own. */
function earlierPlaces(path, archive) {
  const inner = path.slice(archive.lastIndexOf("/") + 1);
  return [path, `${archive.replace(/(?:\.tar)?\.[^./]*$/, "")}/${inner}`];
}

function archivesIn(files) {
  const parts = files.flatMap(({ id, path }) => {
    const [pattern, read] = (!LITTER.test(path) && PARTS.find(([each]) => each.test(path))) || [];
    if (!pattern) return [];
    const [name, place] = read(...pattern.exec(path).slice(1));
    return [{ id, path, name: name.toLowerCase(), place }];
  });
  return (
    [...Map.groupBy(parts, ({ name }) => name)]
      .map(([name, found]) => ({ name, parts: found.sort((a, b) => a.place - b.place) }))
      // Alone, a name such as song.s01 is no part of anything.
      .filter(({ parts: [first] }) => !/\.[s-z]\d\d$/i.test(first.path))
  );
}

/** Returns the ids of the parts that were unpacked. A bad archive costs only a warning. */
async function unpackAll(found, encoding) {
  const opened = [];
  for (const { parts } of found) {
    const ids = parts.map(({ id }) => id);
    try {
      const missing = parts.findIndex(({ place }, index) => place !== index);
      if (missing >= 0) throw refusal("damaged", `its part ${missing + 1} is missing`);
      if (/\.z\d\d$/i.test(parts.at(-1).path)) throw refusal("unsupported", "it is a zip that spans .z01 files");
      await archives.unpack(ids, { encoding });
      await plan.decide(ids.map((file) => ({ file, rule: "an archive, unpacked" })));
      opened.push(...ids);
    } catch (error) {
      if (!error.code?.startsWith("host.archive.")) throw error;
      const warning = `Not unpacked: ${error.message.slice(0, 300).toWellFormed()} [${error.code}]`;
      await plan.decide(ids.map((file) => ({ file, rule: "an archive, not unpacked", warning })));
    }
  }
  return opened;
}

function refusal(kind, message) {
  return Object.assign(new Error(message), { code: `host.archive.${kind}` });
}

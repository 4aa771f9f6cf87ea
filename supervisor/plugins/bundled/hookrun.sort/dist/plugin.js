// Gives each download, or each of its files, a folder and a name, by the first rule that matches it.

import { commands, config, hooks, plan } from "motrix:plugin-api";

const KINDS = {
  video: ["Video", "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg ogv ts webm wmv"],
  audio: ["Audio", "aac aiff ape flac m4a m4b mka mp3 oga ogg opus wav wma"],
  image: ["Images", "avif bmp gif heic jpeg jpg jxl png svg tif tiff webp"],
  document: ["Documents", "azw3 cbr cbz csv djvu doc docx epub md mobi odp ods odt pdf ppt pptx rtf txt xls xlsx"],
  archive: ["Archives", "7z bz2 gz rar tar tgz xz zip zst"],
  software: ["Software", "apk appimage deb dmg exe img iso msi pkg rpm"],
};

const PLACEHOLDER = /\{([^{}]*)\}/g;

const COMPANION = /\.(?:ass|idx|smi|srt|ssa|sub|sup|ttml|vtt|json|description|jpe?g|png|webp)$/i;
// A larger download is not listed only to say which rule moved it.
const MOST_REMARKS = 10_000;

const CONDITIONS = {
  kinds: (kinds, item) => kinds.includes(item.kind),
  extensions: (wanted, item) => extensions(wanted).some((each) => lower(item.name).endsWith(`.${each}`)),
  category: (category, item) => folded(category) === folded(item.category),
  host: (host, item) => `.${item.host}`.endsWith(`.${domain(host)}`),
  minBytes: (bytes, item) => item.size >= bytes,
  maxBytes: (bytes, item) => item.size <= bytes,
};

const FILTERS = {
  lower,
  upper: (text) => text.toUpperCase(),
  title: (text) => lower(text).replace(/(?<![\p{L}\p{M}\p{N}'’])\p{L}/gu, (first) => first.toUpperCase()),
  words: (text) => text.replace(/[._\s]+/g, " ").trim(),
  pad: (text) => text.padStart(2, "0"),
  unpad: (text) => text.replace(/^0+(?=\d)/, ""),
};

hooks.beforeFinalize(async (ctx) => {
  const { saveDir, category, totalBytes, fileCount } = ctx.task;
  const cut = ctx.filePath.lastIndexOf("/");
  const current = { folder: ctx.filePath.slice(0, cut), name: ctx.filePath.slice(cut + 1) };
  const facts = { name: current.name, category, url: ctx.sourceUrl, size: totalBytes, at: ctx.requestedAt };
  const [root, settings] = [saveDir.replace(/\/+$/, ""), await config.getAll()];
  // Only a rule moves what already has a subfolder or a library, or what an earlier plugin has warned of.
  const isSpokenFor = ({ decision }) => decision?.library || decision?.warning;
  const isLoose = fileCount <= 1 && current.folder === root && !(await plan.files()).some(isSpokenFor);
  const whole = place(describe({ ...facts, isFolder: fileCount > 1 }), settings, isLoose);
  const path = `${whole.folder ?? (whole.library ? "" : current.folder.slice(root.length))}/${whole.name ?? current.name}`;
  if (!whole.library && (whole.folder ?? whole.name) !== undefined) {
    ctx.update({ filePath: whole.folder === undefined ? `${current.folder}/${whole.name}` : root + path });
  }
  if (whole.library || whole.fileRules.length > 0 || fileCount <= MOST_REMARKS) {
    await plan.decide(fileDecisions(await plan.files(), facts, whole, path.slice(1)));
  }
  return ctx;
});

commands.register("hookrun.sort.preview", async ({ files: names, ...sample }) => {
  const whole = place(describe({ isFolder: names !== undefined, ...sample }), await config.getAll(), true);
  const path = `${whole.folder ?? ""}/${whole.name ?? sample.name}`.slice(1);
  const listed = (names?.map((name) => `${sample.name}/${name}`) ?? [sample.name]).map((each, id) => ({
    id,
    path: each,
    size: sample.size,
  }));
  const files = fileDecisions(listed, sample, whole, path).map((each) => ({ ...each, file: listed[each.file].path }));
  return {
    path,
    rule: whole.rule ?? null,
    library: whole.library,
    files: names || whole.fileRules.length > 0 ? files : undefined,
  };
});

commands.register("hookrun.sort.checkSettings", ({ rules = [] }) =>
  rules.flatMap((rule, index) =>
    Object.entries(CHECKS)
      .flatMap(([key, check]) => {
        try {
          if (key in rule) check(rule[key], rule);
          return [];
        } catch (error) {
          return [`\`rules[${index}].${key}\`: ${error.message}`];
        }
      })
      .concat(shadowed(rules, index)),
  ),
);

/** Each throws if the rule could never match, or could not make a name. */
const CHECKS = {
  match: (match) => {
    const { source, unicode } = expression(match);
    const escapes = source.match(/\\./gs) ?? [];
    const foreign = !unicode && escapes.find((each) => /[aeghijlmoqyzACE-RT-VX-Z]/.test(each));
    refuse(foreign, `JavaScript has no ${foreign}; ^ and $ are the start and the end`);
    refuse(/\[:[a-z]+:\]/.test(source), "JavaScript has no classes such as [:digit:]; write \\d or [0-9]");
    refuse(match.includes("\b"), "it holds a backspace; in JSON, write \\\\b for a word's edge");
    const plain = source.replace(/\\[^/]|\[(?:\\.|[^\]\\])*\]/gs, "x");
    refuse(!/[|(]/.test(plain) && /\/(?![?*{])/.test(plain), "it is found in the name alone, which holds no /");
  },
  kinds: (kinds) => refuse(kinds.length === 0, "it is empty; leave it out to match every kind"),
  extensions: (given, { kinds = [] }) => {
    const wanted = extensions(given);
    refuse(wanted.length === 0, "it is empty; leave it out to match every extension");
    const odd = wanted.find((each) => /[*?/\\[\]]/.test(each));
    refuse(odd, `"${odd}" is no extension; use \`match\` for a pattern`);
    const implied = ["folder", ...wanted.map((each) => describe({ name: `a.${each}` }).kind)];
    const agree = kinds.length === 0 || kinds.some((kind) => implied.includes(kind));
    refuse(!agree, `no file of these is of the rule's \`kinds\`; "${wanted[0]}" is ${implied[1]}`);
  },
  host: domain,
  perFile: (perFile, { kinds = [] }) => refuse(perFile && kinds.includes("folder"), "no file is of the kind `folder`"),
  leave: (leave, { perFile, folder, rename, library }) => {
    refuse(leave && !perFile, "it needs `perFile`; a rule with no destination keeps a whole download where it is");
    refuse(
      leave && (folder ?? rename ?? library) !== undefined,
      "a file that is left has no `folder`, `rename` or `library`",
    );
  },
  maxBytes: (maxBytes, { minBytes = 0 }) => refuse(maxBytes < minBytes, "it is below `minBytes`"),
  folder: (folder, rule) => {
    refuse(/^~(?:\/|$)/.test(folder), "it lies below the save folder, so it cannot start with ~");
    for (const level of folder.split("/")) checkTemplate(level, rule);
  },
  rename: (rename, rule) => {
    refuse(rename.includes("/"), "it holds a /; folders go in `folder`");
    checkTemplate(rename, rule);
  },
};

function checkTemplate(template, rule) {
  refuse(/[{}]/.test(template.replace(PLACEHOLDER, "")), "it has a { or } without its partner");
  let groups;
  try {
    const { source, flags } = expression(rule.match ?? "");
    groups = new RegExp(`|${source}`, flags).exec("").groups;
  } catch {
    return; // The check of `match` says why.
  }
  component(template, { ...describe({ name: "" }), ...groups });
}

function shadowed(rules, index) {
  const covers = (earlier) =>
    !earlier.perFile === !rules[index].perFile &&
    ["match", ...Object.keys(CONDITIONS)].every((key) => {
      const [wide, narrow] = [earlier[key], rules[index][key]];
      if (wide === undefined || narrow === undefined) return wide === undefined;
      if (typeof wide === "number") return key === "minBytes" ? wide <= narrow : wide >= narrow;
      return Array.isArray(wide) ? narrow.every((each) => wide.includes(each)) : wide === narrow;
    });
  const first = rules.findIndex(covers);
  return first < index ? [`\`rules[${index}]\` is never reached: \`rules[${first}]\` takes all that it matches`] : [];
}

function refuse(isWrong, problem) {
  if (isWrong) throw new Error(problem);
}

function describe({
  name: exact,
  download = exact,
  parent = "",
  category,
  url,
  size = 0,
  at = Date.now(),
  isFolder = false,
}) {
  // A name from a Mac spells its accents differently from the rule that should match it.
  const name = exact.normalize("NFC");
  const suffix = isFolder ? "" : (/(?<=.)(?:\.tar)?\.[a-z0-9]{1,8}$/i.exec(name)?.[0] ?? "");
  const last = lower(suffix).split(".").pop();
  const known = Object.keys(KINDS).find((kind) => KINDS[kind][1].split(" ").includes(last));
  const date = new Date(at);
  return {
    name,
    download: download.normalize("NFC"),
    parent: parent.normalize("NFC"),
    stem: name.slice(0, name.length - suffix.length),
    ext: suffix.slice(1),
    kind: isFolder ? "folder" : (known ?? "other"),
    category: category ?? "",
    host: URL.canParse(url) ? new URL(url).hostname.replace(/\.$/, "") : "",
    size,
    year: date.getFullYear(),
    month: FILTERS.pad(`${date.getMonth() + 1}`),
    day: FILTERS.pad(`${date.getDate()}`),
  };
}

/** For the whole download. `fileRules` are those for single files that come before its own rule. */
function place(item, { rules, byKind }, isLoose) {
  const numbered = rules.map((rule, index) => ({ ...rule, number: index + 1 }));
  const found = firstMatch(
    numbered.filter(({ perFile }) => !perFile),
    item,
  );
  const fileRules = numbered.slice(0, found?.rule).filter(({ perFile }) => perFile);
  if (found) return { ...found, fileRules, why: `rule ${found.rule}` };
  const folder = byKind && isLoose && item.kind in KINDS ? `/${KINDS[item.kind][0]}` : undefined;
  return { folder, fileRules, why: folder ? `by kind: ${item.kind}` : "no rule matched" };
}

/** `folder` is "" or begins with a slash. It and `name` are left out if they stay as they are. */
function firstMatch(rules, item) {
  for (const rule of rules) {
    try {
      const values = matched(rule, item);
      if (values)
        return { rule: rule.number, library: rule.library, leave: rule.leave, ...destination(rule, values, item.ext) };
    } catch (error) {
      throw new Error(`rule ${rule.number}: ${error.message}`);
    }
  }
  return null;
}

/** `target` is where the whole download goes, in its library or in the save folder. */
function fileDecisions(files, facts, whole, target) {
  const isFolder = files[0]?.path.includes("/");
  const beside = (path) => (isFolder ? target + path.slice(path.indexOf("/")) : target.replace(/[^/]*$/, () => path));
  const usual = (file) => (isFolder || file.archive !== undefined ? beside(file.path) : target);
  // What an earlier plugin decided stands, but for the place beside its archive that an unpacked file has.
  const open = files.filter(
    ({ archive, decision }) => !decision?.leave && (!decision?.path || (archive !== undefined && !decision.library)),
  );

  const own = new Map();
  const videos = new Map();
  for (const file of whole.fileRules.length > 0 ? open : []) {
    const [name, parent] = file.path.split("/").reverse();
    const item = describe({ ...facts, name, parent, download: facts.name, size: file.size });
    const found = firstMatch(whole.fileRules, item);
    if (!found) continue;
    const { rule, library, leave, folder } = found;
    const from = folder === undefined ? (library ? file.path : usual(file)) : `${folder}/${name}`.slice(1);
    const moves = (library ?? folder ?? found.name) !== undefined;
    const path = moves ? from.replace(/[^/]*$/, () => found.name ?? name) : undefined;
    own.set(file, { path, library, leave, rule: `rule ${rule}` });
    if (path && item.kind === "video") videos.set(withoutExtension(file.path), own.get(file));
  }

  return open.flatMap((file) => {
    const { decision: earlier, archive, id } = file;
    const found = own.get(file) ?? following(file, videos) ?? { rule: whole.why };
    const isPlaced = whole.library || (archive !== undefined && earlier?.path);
    const place = found.path || found.leave || !isPlaced ? {} : { path: usual(file), library: whole.library };
    const decision = { file: id, ...found, ...place, warning: earlier?.warning };
    const addsNothing = whole.rule === undefined && found.rule === whole.why && decision.path === earlier?.path;
    return earlier && addsNothing ? [] : decision;
  });
}

/** Subtitles and info files go with the video whose name they start with. */
function following({ path }, videos) {
  if (videos.size === 0 || !COMPANION.test(path)) return null;
  for (
    let stem = withoutExtension(path), longer = path;
    stem !== longer;
    [longer, stem] = [stem, withoutExtension(stem)]
  ) {
    const video = videos.get(stem);
    if (video)
      return {
        ...video,
        path: withoutExtension(video.path) + path.slice(stem.length),
        rule: `follows its video, by ${video.rule}`,
      };
  }
  return null;
}

function withoutExtension(path) {
  return path.replace(/\.[^./]*$/, "");
}

/** What the rule's templates may use, or null if it does not apply. */
function matched(rule, item) {
  const holds = Object.entries(CONDITIONS).every(([key, test]) => !(key in rule) || test(rule[key], item));
  const found = holds && expression(rule.match ?? "").exec(item.name);
  return found ? { ...item, ...found.groups } : null;
}

function destination({ folder, rename }, values, ext) {
  const stem = rename === undefined ? "" : component(rename, values);
  const parts = folder?.split("/").map((part) => component(part, values));
  return {
    folder: parts?.map((part) => part && `/${part}`).join(""),
    name: stem === "" ? undefined : ext ? `${stem}.${ext}` : stem,
  };
}

/** One name of a path. Whatever a download is called, it adds no level and hides nothing. */
function component(template, values) {
  const text = template.replace(PLACEHOLDER, (_, placeholder) => {
    const [key, ...filters] = placeholder.split("|").map((part) => part.trim());
    const value = `${lookUp(values, key, "placeholder") ?? ""}`;
    return filters.reduce((result, filter) => lookUp(FILTERS, filter, "filter")(result), value);
  });
  return text
    .replace(/[/\p{Cc}]/gu, "_")
    .replace(/^[.\s]+/, "")
    .trimEnd();
}

function lookUp(table, key, what) {
  if (Object.hasOwn(table, key)) return table[key];
  throw new Error(`there is no ${what} "${key}"; there are ${Object.keys(table).join(", ")}`);
}

function lower(text) {
  return text.toLowerCase();
}

function folded(text) {
  return lower(text.normalize("NFC").trim());
}

function expression(match) {
  // No name holds a slash, so /a+/i can only be meant as JavaScript writes it.
  const source = (/^\/(.+)\/[gimsu]*$/s.exec(match)?.[1] ?? match).normalize("NFC");
  return new RegExp(source, /\\[pPu]\{/.test(source) ? "iu" : "i");
}

function extensions(given) {
  const words = given.flatMap((each) => folded(each).split(/[\s,;|]+/));
  return words.map((word) => word.replace(/^\*?\.+|\.+$/g, "")).filter(Boolean);
}

function domain(given) {
  const written = given
    .trim()
    .replace(/^\w+:\/\//, "")
    .replace(/^\*?\.|\/\*?$/g, "");
  const isHost = /^(?:[^/:*?#@,;\s]+|\[.*\])$/.test(written) && URL.canParse(`http://${written}`);
  refuse(!isHost, `"${given}" is not one host, such as example.com, without a port or a path`);
  return new URL(`http://${written}`).hostname.replace(/\.$/, "");
}

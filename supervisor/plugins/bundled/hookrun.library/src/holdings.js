// What a library holds already, and what that means for a file on its way there.

import { plan } from "motrix:plugin-api";
import { VIDEO, extensionOf, stemOf } from "./paths.js";

export const ALREADY_HELD = "already in the library";

/** A function that holds a decision against what its library already has. */
export async function admission() {
  const libraries = new Map((await plan.libraries()).map((each) => [each.name, each]));
  const listings = new Map();

  /** The entries of a folder that are `name`, however they spell it. */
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
      folders.push(names.includes(level) ? level : (names.sort()[0] ?? level));
    }
    const inFolder = (each) => [...folders, each].join("/");
    const held = await namesakes(library, folders, name, false);
    const twin = held.find((each) => each.size === file.size && extensionOf(each.name) === extensionOf(name));
    // The host skips a file whose bytes are there already.
    const admitted = { ...decision, to: inFolder(twin?.name ?? name) };
    const mayReplace = revision > 0 && libraries.get(library).allowReplace;
    if (held.length > 0 && mayReplace) return { ...admitted, replaces: inFolder((twin ?? held[0]).name) };
    if (held.length === 0 || twin) return admitted;
    const advice = revision > 0 ? ` To let this one replace it, set libraries.${library}.allow_replace.` : "";
    return { file, rule: ALREADY_HELD, warning: `Not filed: the library has another ${held[0].name}.${advice}` };
  };
}

/** A video is the same episode or film in any container. */
function keyOf({ name, isDirectory }) {
  if (isDirectory) return `${loosely(name)}/`;
  return `${loosely(stemOf(name))}/${VIDEO.test(name) ? "video" : extensionOf(name)}`;
}

/** Without what release names drop or respell. A mark at the end stays, since it can name a sequel. */
function loosely(name) {
  return name
    .normalize("NFD")
    .toLowerCase()
    .replace(/(?<=[a-z])[\u0300-\u036f]+/g, "")
    .replaceAll("&", "and")
    .replace(/\d+/g, (digits) => `<${digits.replace(/^0+/, "")}>`)
    .replace(/[\s.,:_()-]|['’!?](?!['’!?]*(?:$| s<))/g, "");
}

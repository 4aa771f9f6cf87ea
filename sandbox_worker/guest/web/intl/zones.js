// Time zones: IANA's by name, fixed offsets, and the host's own.

import { ask } from "../../core/bridge.js";
import { data, inDigits } from "./locale.js";

const OFFSET = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/;

/** `{id, at}`, where `at` gives a time's offset from UTC and the summer time in it, in seconds. */
export function resolveZone(option) {
  if (option === undefined) {
    const id = data("zone", "");
    return id ? namedZone(id) : { id: undefined, at: (time) => [-60 * new Date(time).getTimezoneOffset(), 0] };
  }
  const text = `${option}`;
  const [, sign, hours, minutes = "00"] = OFFSET.exec(text) ?? [];
  if (sign) {
    const offset = (hours * 60 + +minutes) * (sign === "-" ? -60 : 60);
    return { id: `${offset < 0 ? "-" : "+"}${hours}:${minutes}`, at: () => [offset, 0] };
  }
  const id = /^[\w+/-]{1,64}$/.test(text) && data("zone", text);
  if (!id) throw new RangeError(`Invalid time zone specified: ${text.slice(0, 64)}`);
  return namedZone(id);
}

function namedZone(id) {
  return { id, isNamed: true, at: id === "UTC" ? () => [0, 0] : (time) => ask("zone.at", id, Math.floor(time / 1000)) };
}

/** What the letters of a zone field stand for at a time. Where the locale has no name, it is the offset. */
export function zoneName(locale, numberingSystem, zone, letters, time) {
  const [offset, summer] = zone.at(time);
  const width = letters.length === 4 ? "long" : "short";
  if (letters[0] !== "O" && zone.isNamed) {
    const names = data("zone_names", locale.name, zone.id);
    const kind = letters[0] === "v" ? "generic" : summer ? "daylight" : "standard";
    const { [kind]: name, standard, daylight } = names[width];
    const [offsetNow, summerNow] = zone.at(Date.now());
    // The names are today's, and a zone that has since moved had others.
    const isAsNow = offset - summer === offsetNow - summerNow;
    const found = name ?? (kind === "generic" && !daylight ? standard : undefined);
    if (found && isAsNow) return found;
    if (kind === "generic" && names.place) return names.place;
  }
  const { gmt, plus, minus, separator } = data("dates", locale.name).offsets;
  const total = Math.abs(offset);
  const [hours, minutes, seconds] = [total / 3600, (total / 60) % 60, total % 60].map(Math.floor);
  const two = (number) => `${number}`.padStart(2, "0");
  const fields = [width === "long" ? two(hours) : hours, two(minutes), two(seconds)];
  const shown = fields.slice(0, seconds ? 3 : minutes || width === "long" ? 2 : 1).join(separator);
  return gmt.replace("%s", (offset < 0 ? minus : plus) + inDigits(shown, numberingSystem));
}

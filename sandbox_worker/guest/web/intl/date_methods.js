import { DateFormatter } from "./dates.js";
import { reusing } from "./locale.js";

function method(required, defaults) {
  const formatterFor = reusing((locales, options) => new DateFormatter(locales, options, required, defaults));
  return function (locales = undefined, options = undefined) {
    const time = Date.prototype.getTime.call(this);
    return Number.isNaN(time) ? "Invalid Date" : formatterFor(locales, options).text(time);
  };
}

export const toLocaleString = method(["date", "time"], ["date", "time"]);
export const toLocaleDateString = method(["date"], ["date"]);
export const toLocaleTimeString = method(["time"], ["time"]);

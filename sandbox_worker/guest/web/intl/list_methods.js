/** Of an array or a typed array. The engine's own passes no arguments on. */
export function toLocaleString(locales = undefined, options = undefined) {
  return Array.from(this, (item) => item?.toLocaleString(locales, options)).join();
}

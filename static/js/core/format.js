// Numbers with their units, as people read them.

/** @typedef {[name: string, size: number]} Unit Its size is in nanoseconds or in bytes. */

/** @type {Unit} */
const NANOSECOND = ["ns", 1];
/** @type {Unit[]} */
const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], NANOSECOND];
/** @type {Unit} */
const BYTE = ["B", 1];
/** @type {Unit[]} */
const BYTE_UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], BYTE];
/** This share of a unit rounds to 1.00 of it. */
const NEARLY_ONE = 0.9995;
const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/**
 * Such as "12,345".
 * @param {number} number
 */
export const integer = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 0 });

/**
 * Such as "1.23", "12.3" or "123". The limits are where rounding adds a digit.
 * @param {number} number
 */
function threeDigits(number) {
  const size = Math.abs(number);
  if (size >= 99.95 || size === 0) return integer(number);
  return number.toFixed(size >= 9.995 ? 1 : 2);
}

/**
 * Such as "1 run" or "2 runs".
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${integer(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} share From 0 to 1. */
export const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`);

/**
 * Such as "[32, 10]". It is empty if the shape is unknown.
 * @param {readonly (number | string | null)[] | null | undefined} dimensions
 */
export const shape = (dimensions) => (dimensions ? `[${dimensions.join(", ")}]` : "");

/** Commas and underscores may only set off thousands, so that the decimal comma of "1,5" is never read as 15. */
const WRITTEN_NUMBER = /^[-+]?(([1-9]\d{0,2}([,_]\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;

/**
 * A finite number as people write it, such as "0.5", "1,000" or "1e-4". It is null for any other text.
 * @param {string | null} text
 */
export function parseNumber(text) {
  const written = (text ?? "").trim().replace("−", "-");
  const number = WRITTEN_NUMBER.test(written) ? Number(written.replace(/[,_]/g, "")) : NaN;
  return Number.isFinite(number) ? number : null;
}

/**
 * A filter's alternatives, each as its words in lower case. "Adam lr | sgd" wants both "adam" and "lr", or else "sgd".
 * @param {string} filter
 */
export function alternativesOf(filter) {
  const alternatives = filter.split("|").map((alternative) => alternative.toLowerCase().match(/\S+/g));
  const withWords = alternatives.filter((words) => words !== null);
  return withWords.length > 0 ? withWords : [[]];
}

/**
 * Returns a function that says whether a name passes a filter.
 * @param {string} filter
 * @returns {(name: string) => boolean}
 */
export function nameFilter(filter) {
  const alternatives = alternativesOf(filter);
  return (name) => alternatives.some((words) => words.every((word) => name.toLowerCase().includes(word)));
}

/** Orders texts so that layer_2 comes before layer_10. */
export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/**
 * The largest unit of which a time is at least one.
 * @param {number} ns
 */
export const timeUnit = (ns) => TIME_UNITS.find(([, size]) => Math.abs(ns) >= size * NEARLY_ONE) ?? NANOSECOND;

/**
 * The largest unit of which a size is at least one.
 * @param {number} size
 */
export const byteUnit = (size) => BYTE_UNITS.find(([, unit]) => Math.abs(size) >= unit) ?? BYTE;

/**
 * A duration, such as "1.25 ms".
 * @param {number} ns
 */
export function nanoseconds(ns) {
  if (ns === 0) return "0 µs";
  const [name, size] = timeUnit(ns);
  return `${size === 1 ? integer(ns) : threeDigits(ns / size)} ${name}`;
}

/** @param {number} us */
export const microseconds = (us) => nanoseconds(us * 1000);

/**
 * A moment on a profile's axis, with enough digits to tell apart moments `precisionNs` apart.
 * @param {number} ns
 * @param {number} precisionNs
 * @param {Unit} [unit]
 */
export function moment(ns, precisionNs, unit = timeUnit(Math.max(Math.abs(ns), precisionNs))) {
  const [name, size] = unit;
  const roundingError = 1e-9; // Or an exact power of ten could get a digit too many.
  const decimals = Math.max(0, Math.ceil(Math.log10(size / precisionNs) - roundingError));
  return `${(ns / size).toFixed(decimals)} ${name}`;
}

/**
 * Such as "1.50 MiB".
 * @param {number} size
 */
export function bytes(size) {
  const [name, unit] = byteUnit(size);
  return `${unit === 1 ? integer(size) : threeDigits(size / unit)} ${name}`;
}

/**
 * A measured value, to four digits. The API spells non-finite ones as strings, which are shown as they are.
 * @param {number | string | null | undefined} number
 */
export function value(number) {
  if (typeof number !== "number") return number ?? "";
  if (number === 0) return "0"; // Never "-0".
  const size = Math.abs(number);
  if (size < 1e-3 || size >= 1e7) return number.toExponential(3).replace(/\.?0+e/, "e");
  return Number.isInteger(number) ? integer(number) : String(Number(number.toPrecision(4)));
}

/** @param {number} seconds Since 1970. */
export const date = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/**
 * Such as "5 min ago", or the date if it is a day ago or in the future.
 * @param {number} seconds Since 1970.
 */
export function ago(seconds) {
  const age = Date.now() / 1000 - seconds;
  if (age < -MINUTE || age >= DAY) return date(seconds);
  if (age < MINUTE) return "just now";
  return age < HOUR ? `${Math.floor(age / MINUTE)} min ago` : `${Math.floor(age / HOUR)} h ago`;
}

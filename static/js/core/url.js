// The URL is the state: views read it, change it, and are drawn again from it.
import { debounce } from "./dom.js";

/** @typedef {string | number | boolean} Value */
/**
 * Changes to a query string, by parameter. Null or undefined removes a parameter, and an array repeats it.
 * @typedef {Record<string, Value | readonly Value[] | null | undefined>} Changes
 */

/** The path of the Overview. Every other view's path is its folder's name. */
export const OVERVIEW = "";
/** The changes that drop what belongs to one run, for when another is chosen. */
export const LEAVING_RUN = { profile: null, steps: null, range: null, node: null, file: null, line: null };
/** The parameters that say what is selected. */
const SELECTION = ["run", ...Object.keys(LEAVING_RUN)];
/** What a link to another view carries along: also the run list's filter, and the ids of pasted texts. */
const SHARED = [...SELECTION, "runs", "pasted_log", "pasted_error"];

/** The path of the view that is open, such as "graph". */
export const view = () => location.pathname.slice(location.pathname.lastIndexOf("/") + 1);

/** @type {Set<() => void>} */
const listeners = new Set();
/** @type {Map<string, string>} The query string that each view had last. */
const lastQueries = new Map([[view(), location.search]]);
/** @type {Set<() => void>} The writes that wait for a pause. */
const waitingWrites = new Set();

function announce() {
  lastQueries.set(view(), location.search);
  for (const listener of listeners) listener();
}

/** @param {() => void} listener */
export const onChange = (listener) => listeners.add(listener);

/** @param {string} name */
export const get = (name) => new URLSearchParams(location.search).get(name);

/** @param {string} name */
export const getAll = (name) => new URLSearchParams(location.search).getAll(name);

/**
 * Numbers separated by commas, or null unless there are exactly `length` of them.
 * @template {number} Length
 * @param {string} name
 * @param {Length} length
 */
export function getNumbers(name, length) {
  const numbers = get(name)?.split(",").map(parseFloat);
  if (numbers?.length !== length || !numbers.every(Number.isFinite)) return null;
  return /** @type {Length extends 2 ? [number, number] : number[]} */ (numbers);
}

/**
 * A query string with its question mark, or nothing if it has no parameter.
 * @param {Changes} changes
 * @param {string | URLSearchParams} [base] The parameters to change.
 * @returns {"" | `?${string}`}
 */
export function query(changes, base = "") {
  const parameters = new URLSearchParams(base);
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    if (values == null) continue;
    for (const value of [values].flat()) parameters.append(name, String(value));
  }
  // Slashes, commas and colons are safe in a query, and names are far easier to read with them.
  const text = parameters.toString().replace(/%2F|%2C|%3A/g, decodeURIComponent);
  return text ? `?${text}` : "";
}

const sharedParameters = () => Object.fromEntries(SHARED.map((name) => [name, get(name)]));

/**
 * A link to this view with some changes.
 * @param {Changes} changes
 */
export const here = (changes) => `./${view()}${query(changes, location.search)}`;

/**
 * A link to a view that keeps the run, profile, steps, node and line, unless they are changed.
 * @param {string} to
 * @param {Changes} [changes]
 */
export const link = (to, changes = {}) => `./${to}${query({ ...sharedParameters(), ...changes })}`;

/**
 * A link to a view of another run, to which this run's profile, steps, node and line don't apply.
 * @param {string} to
 * @param {string} run
 * @param {Changes} [changes]
 */
export const runLink = (to, run, changes = {}) => `./${to}${query({ run, runs: get("runs"), ...changes })}`;

/**
 * A link to a view as it was left, unless the selection has changed since. The Overview's settings suit any.
 * @param {string} to
 */
export function tabLink(to) {
  const last = new URLSearchParams(lastQueries.get(to));
  const stillFits = to === OVERVIEW || SELECTION.every((name) => last.get(name) === get(name));
  return `./${to}${query(sharedParameters(), stillFits ? last : "")}`;
}

/**
 * Follows a link within the dashboard, without loading the page again.
 * @param {string} href
 * @param {{ replace?: boolean }} [options] With `replace`, it makes no entry in the history.
 */
export function go(href, { replace = false } = {}) {
  if (!replace) finishWrites();
  const target = new URL(href, location.href);
  if (target.href === location.href) return;
  const notes = target.pathname === location.pathname ? history.state : null;
  if (replace) history.replaceState(notes, "", href);
  else history.pushState(notes, "", href);
  announce();
}

/**
 * Makes a change that Back undoes.
 * @param {Changes} changes
 */
export function set(changes) {
  finishWrites();
  go(here(changes));
}

/**
 * Makes a change too small for the history, such as a zoom or a keystroke.
 * @param {Changes} changes
 */
export const adjust = (changes) => go(here(changes), { replace: true });

/**
 * Like `debounce`, for a function that brings the history's entry up to date with a gesture. A call that is waiting is
 * made at once before the next entry is added, so that Back finds it. Back itself drops it.
 * @param {AbortSignal} lifetime
 * @param {() => void} write
 * @param {number} milliseconds
 */
export function writeAfterPause(lifetime, write, milliseconds) {
  const writeLater = debounce(lifetime, finish, milliseconds);

  function finish() {
    if (waitingWrites.delete(finish) && !lifetime.aborted) write();
  }

  function call() {
    waitingWrites.add(finish);
    writeLater();
  }
  call.cancel = () => waitingWrites.delete(finish);
  return call;
}

function finishWrites() {
  for (const finish of [...waitingWrites]) finish();
}

/**
 * Keeps something with the history's entry that a link has no use for, such as that the selection has been brought
 * into view. A reload and Back find it again, and the view's next entry starts with it.
 * @param {string} name
 * @param {unknown} value Plain data.
 */
export function note(name, value) {
  if (JSON.stringify(value) !== JSON.stringify(noted(name)))
    history.replaceState({ ...history.state, [name]: value }, "");
}

/**
 * @param {string} name
 * @returns {unknown}
 */
export const noted = (name) => history.state?.[name];

/**
 * Takes over a plain click on a link to one of our views, which all begin with "./".
 * @param {MouseEvent} event
 */
function followOwnLink(event) {
  if (!(event.target instanceof Element) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const href = event.target.closest("a[href^='./']:not([target], [download])")?.getAttribute("href");
  if (!href) return;
  event.preventDefault();
  go(href);
}

addEventListener("popstate", () => {
  waitingWrites.clear();
  announce();
});
addEventListener("click", followOwnLink);

// The URL is the state: views read it, change it, and are drawn again from it.

const listeners = new Set();
const announce = () => listeners.forEach((listener) => listener());
/** What a link to another view carries along. Everything else belongs to one view. */
const SHARED = ["run", "profile", "steps", "range", "node", "runs"];
/** The changes that drop what belongs to one run, for when another is chosen. */
export const LEAVING_RUN = { profile: null, steps: null, range: null, node: null };
const lastQueries = new Map();

export const onChange = (listener) => listeners.add(listener);
export const view = () => location.pathname.split("/").at(-1);
export const get = (name) => new URLSearchParams(location.search).get(name);
export const getAll = (name) => new URLSearchParams(location.search).getAll(name);

/** Numbers separated by commas, or null unless there are exactly `length` of them. */
export function getNumbers(name, length) {
  const numbers = get(name)?.split(",").map(parseFloat);
  return numbers?.length === length && numbers.every(Number.isFinite) ? numbers : null;
}

/** A query string. A null value removes its name, and an array repeats it. */
export function query(changes, base = "") {
  const parameters = new URLSearchParams(base);
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  const text = parameters.toString().replace(/%2F|%2C|%3A/g, decodeURIComponent);
  return text && `?${text}`;
}

const shared = () => Object.fromEntries(SHARED.map((name) => [name, get(name)]));

/** A link to this view with some changes. */
export const here = (changes) => `./${view()}${query(changes, location.search)}`;

/** A link to a view that keeps the run, profile, steps and node, unless they are changed. */
export const link = (to, changes = {}) => `./${to}${query({ ...shared(), ...changes })}`;

/** A link to a view of another run, to which this run's profile, steps and node don't apply. */
export const runLink = (to, run, changes = {}) => `./${to}${query({ run, runs: get("runs"), ...changes })}`;

/** A link to a view as it was left, unless the selection has changed since. The Overview's settings suit any. */
export function tabLink(to) {
  const last = new URLSearchParams(lastQueries.get(to));
  const fits = to === "" || SHARED.every((name) => name === "runs" || last.get(name) === get(name));
  return `./${to}${query(shared(), fits ? last : "")}`;
}

export function go(href, { replace = false } = {}) {
  if (new URL(href, location.href).href === location.href) return;
  lastQueries.set(view(), location.search);
  history[replace ? "replaceState" : "pushState"](null, "", href);
  announce();
}

/** A change that Back undoes. */
export const set = (changes) => go(here(changes));

/** A change too small for the history, such as a zoom or a keystroke. */
export const adjust = (changes) => go(here(changes), { replace: true });

addEventListener("popstate", announce);
addEventListener("click", (event) => {
  const anchor = event.target.closest?.("a[href^='./']:not([target], [download])");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.getAttribute("href"));
});

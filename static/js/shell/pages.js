// What the shell knows about each page.
//
// A page is one line in web/pages.py and a folder of static/js, which has
//   page.js    its facts, given to `addPage`. Every page's are loaded at once, before main.js.
//   view.js    `createView`, which draws it, and maybe `libraries`, the scripts that it will load to do so.
//              It is loaded when the page is opened.
//   style.css  its style sheet, which is loaded with the view.
// `make format` adds imports.json, the list of modules that the browser can fetch at once.
/** @import { LiveRun } from "#api" */
/** @import { SourceKind } from "../core/live.js" */
/** @import { Destination } from "../core/tensorboard.js" */
/** @import { Changes } from "../core/url.js" */
/** @import { Absence } from "./empty.js" */
/** @import { Recipe } from "./recipes.js" */
import { loadScript, loadStyleSheet, unreachable } from "../core/api.js";

/**
 * An open page. `update` is called after any change to the URL, the data or the theme. Only a page that needs nothing,
 * or that `opensWithoutData`, can get no run or an absence; any other may declare `update(run: LiveRun)`.
 * @typedef {{ update(run: LiveRun | undefined, absence: Absence | null): void }} View
 */

/**
 * Fills `root` with a page. `lifetime` ends when the page is left, or another run is chosen.
 * @typedef {(root: HTMLElement, lifetime: AbortSignal) => View} CreateView
 */

/**
 * @typedef {object} Page
 * @property {string} path As in web/pages.py.
 * @property {SourceKind} [needs] What a run must hold to be shown. Without it, the page is about all runs.
 * @property {SourceKind | "scalars" | "restores"} [alsoShows] Something else that will do.
 * @property {boolean} [prefersNeeds] Whether a run with what it `needs` is a better guess than a newer one without.
 * @property {boolean} [opensWithoutData] Whether the view itself says what is absent, in place of the shell.
 * @property {Home} [home] Given by one page for each kind of source: the page that links to such a source open.
 * @property {(run: LiveRun) => Destination} [tensorBoard] Where TensorBoard has the same data, if not in its charts.
 * @property {Changes} [showsOp] Given if the page can show any op: the parameters, besides `node`, that make it do so.
 * @property {(run: LiveRun) => Alarm | null} [alarm] Bad news about a run, which the Overview links to this page.
 * @property {KeyHelp[]} [keys] The page's own keys, for the list of all keys.
 */

/**
 * How to speak of the kind of source that a page needs.
 * @typedef {object} Home
 * @property {string} noun Such as "graph", for "2 graphs".
 * @property {string} parameter The URL parameter that names one.
 * @property {string} lacking What ends "This run has no …".
 * @property {string} whyLacking
 * @property {Recipe[]} recipes The code that would record one.
 */

/** @typedef {{ text: string, changes: Changes }} Alarm */
/** @typedef {[keys: string[], meaning: string]} KeyHelp */

/** @type {Page[]} In the order of their tabs. */
export const pages = [];

/** @param {Page} page */
export function addPage(page) {
  pages.push(page);
}

/** @param {string} path */
export function pageAt(path) {
  const found = pages.find((page) => page.path === path);
  if (!found) throw new Error(`No page.js has added the page “${path}”.`);
  return found;
}

/**
 * A page's link in the header. The server wrote the page's title and folder into it.
 * @param {Page} page
 */
export const tabOf = (page) => /** @type {HTMLElement} */ (document.querySelector(`nav a[data-view="${page.path}"]`));

/**
 * Loads a page's view together with its style sheet, so that it is never drawn without, and sends for its libraries.
 * @param {Page} page
 * @returns {Promise<CreateView>}
 */
export async function loadView(page) {
  const { folder } = tabOf(page).dataset;
  const [{ createView, libraries = [] }] = await Promise.all([
    import(`../${folder}/view.js`).catch(unreachable),
    loadStyleSheet(`static/js/${folder}/style.css`),
  ]);
  // The view waits for these itself, and reports a failure.
  Promise.allSettled(libraries.map(loadScript));
  return createView;
}

/** Each kind of source that has a home, with the path of that page. */
export const homes = () =>
  pages.flatMap(({ path, needs, home }) => (needs && home ? { ...home, kind: needs, path } : []));

/** @param {SourceKind} kind */
export function homeOf(kind) {
  const found = homes().find((home) => home.kind === kind);
  if (!found) throw new Error(`No page is the home of ${kind}.`);
  return found;
}

/**
 * Whether a run holds something that a page shows.
 * @param {Page} page
 * @param {LiveRun | undefined} run
 */
export function hasDataFor({ needs, alsoShows }, run) {
  if (!run) return false;
  return [needs, alsoShows].some((kind) => kind && Object.keys(run[kind]).length > 0);
}

// Draws the shell and the view that the URL names, and again whenever the URL, the data or the theme changes.
/** @import { LiveRun } from "#api" */
/** @import { Absence } from "./shell/empty.js" */
/** @import { Page, View } from "./shell/pages.js" */
import { whenChanged } from "./core/api.js";
import { onChecked } from "./core/checks.js";
import { setChildren, shellElement } from "./core/dom.js";
import { follow, isEvaluation, live, runNamed, runsNamed } from "./core/live.js";
import { setUpTheme } from "./core/theme.js";
import * as url from "./core/url.js";
import { hideDetails } from "./shell/details.js";
import { describeAbsence, drawAbsence } from "./shell/empty.js";
import { drawHeader } from "./shell/header.js";
import { setUpKeys } from "./shell/keys.js";
import { hasDataFor, loadView, pageAt } from "./shell/pages.js";
import { keepPositions } from "./shell/positions.js";
import { drawRunList } from "./shell/run-list.js";

/** "2 min ago" ages even when nothing else changes. */
const REDRAW_EVERY_MS = 30_000;

const root = shellElement("view");
/** @type {{ view: View, lifetime: AbortController } | null} What is in the main area. */
let mounted = null;
/** @type {string | null} The run in the URL, if we chose it and the user did not. */
let guessedRun = null;
let isKeepingPositions = false;

/**
 * The runs that suit, or all of them if none does.
 * @param {LiveRun[]} runs
 * @param {(run: LiveRun) => boolean} suits
 */
const preferring = (runs, suits) => (runs.some(suits) ? runs.filter(suits) : runs);

/**
 * The run that a page shows if the user chose none: the newest training that has data for it.
 * @param {Page} page
 */
function defaultRun(page) {
  const { needs, prefersNeeds } = page;
  let runs = [...live.runs.values()].filter((run) => hasDataFor(page, run));
  if (needs && prefersNeeds) runs = preferring(runs, (run) => run[needs].length > 0);
  runs = preferring(runs, (run) => !isEvaluation(run));
  return runs.sort((a, b) => b.last_write - a.last_write).at(0);
}

/**
 * The run that the URL names. An experiment's name means the first of its runs that has what the page needs.
 * @param {Page} page
 */
function chosenRun(page) {
  const name = url.get("run");
  const { needs } = page;
  if (!needs) return runNamed(name);
  const runs = preferring(runsNamed(name), (run) => hasDataFor(page, run));
  return preferring(runs, (run) => run[needs].length > 0).at(0);
}

/**
 * Puts a run into the URL if the user chose none, so that a newer run can't take the page over.
 * @param {Page} page
 * @returns {boolean} Whether it changed the URL.
 */
function guessRun(page) {
  const name = url.get("run");
  if (name !== guessedRun) guessedRun = null;
  const isUsersChoice = name !== null && guessedRun === null;
  if (isUsersChoice || hasDataFor(page, runNamed(name))) return false;
  const guess = defaultRun(page);
  if (!guess) return false;
  guessedRun = guess.name;
  url.adjust(name === null ? { run: guess.name } : { run: guess.name, ...url.LEAVING_RUN });
  return true;
}

/**
 * Takes a guessed run out of the URL again, for a page that shows all runs.
 * @returns {boolean} Whether it changed the URL.
 */
function dropGuess() {
  const isInUrl = guessedRun !== null && guessedRun === url.get("run");
  guessedRun = null;
  if (isInUrl) url.adjust({ run: null, ...url.LEAVING_RUN });
  return isInUrl;
}

/**
 * Replaces what is in the main area by a page's view, or by the reason why it has nothing to show.
 * @param {{ path: string, run?: string, absence?: Absence }} wanted Each `run` gets a view of its own.
 * @param {AbortSignal} signal
 */
async function replaceView({ path, absence }, signal) {
  mounted?.lifetime.abort();
  mounted = null;
  hideDetails();
  setChildren(root, absence && drawAbsence(absence));
  root.scrollTop = 0;
  if (absence) return;
  const createView = await loadView(pageAt(path));
  if (signal.aborted) return;
  const lifetime = new AbortController();
  mounted = { lifetime, view: createView(root, lifetime.signal) };
  render();
  if (!isKeepingPositions) keepPositions(forever);
  isKeepingPositions = true;
}

const forever = new AbortController().signal;
const mount = whenChanged(forever, replaceView);

function render() {
  const page = pageAt(url.view());
  const { path, needs } = page;
  const hasChangedUrl = needs ? guessRun(page) : dropGuess();
  if (hasChangedUrl) return; // That has rendered already.

  const run = chosenRun(page);
  drawHeader(page, run);
  drawRunList(page);
  const hasData = needs ? hasDataFor(page, run) : live.runs.size > 0;
  const absence = hasData ? null : describeAbsence(page);
  if (absence && !page.opensWithoutData) mount({ path, absence });
  else mount({ path, run: needs ? run?.name : undefined });
  mounted?.view.update(run, absence);
}

url.adjust({ token: null, slash: null }); // These were for the server, and must not stay in the address bar.
url.onChange(render);
setUpTheme(shellElement("theme"), render);
setUpKeys();
follow(render);
onChecked(render);
setInterval(render, REDRAW_EVERY_MS);
render();
// A server that has just started takes a while to list the runs. A failure is reported once the view is needed.
Promise.allSettled([loadView(pageAt(url.view()))]);

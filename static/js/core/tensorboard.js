// Links to the page of the managed TensorBoard that has the same data. Each page is told its run in another way.
/** @import { LiveRun } from "#api" */
/** @import { Attributes, Child } from "./dom.js" */
import { el } from "./dom.js";
import { trainingOf } from "./live.js";
import * as url from "./url.js";

/**
 * A place in TensorBoard.
 * @typedef {object} Destination
 * @property {string} href
 * @property {string} title What it shows.
 */

/** The plugins whose data is on the time series page too. */
const IN_TIME_SERIES = new Set(["histograms", "images"]);
/** The formats of the graphs that TensorBoard reads. */
const GRAPH_FORMATS = new Set(["event_graph", "event_function_graph", "event_keras_model"]);
/** A profile outside `plugins/profile`, where XProf doesn't look, goes by its file's name rather than its folder's. */
const LOOSE_PROFILE = /\.(pb|gz|xplane)$/;

const headerLink = () => document.getElementById("tensorboard");

/**
 * Whether what one of TensorBoard's optional pages needs is installed.
 * @param {"profile" | "debugger_v2"} page
 */
const canShow = (page) => Boolean(headerLink()?.dataset.optionalPages?.split(" ").includes(page));

/**
 * A regular expression that matches only these names.
 * @param {string[]} names
 */
function exactly(names) {
  const escaped = [...new Set(names)].map((name) => name.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  return `^(${escaped.join("|")})$`;
}

/**
 * The URL of a page that only our own additions can give a run, as web/tensorboard/one_run.py describes.
 * @param {"graphs" | "debugger-v2"} page
 * @param {LiveRun} run
 */
function forOneRun(page, run) {
  const digits = Array.from(new TextEncoder().encode(run.name), (byte) => byte.toString(16).padStart(2, "0"));
  return `tensorboard/experiment/${page}-${digits.join("")}/#${page}`;
}

/**
 * The time series of these runs and tags. Where none are given, it has all.
 * @param {{ runs?: string[], tags?: string[], smoothing?: number }} choice
 * @returns {Destination}
 */
export function timeSeries({ runs = [], tags = [], smoothing }) {
  const runFilter = runs.length > 0 ? exactly(runs) : null;
  const tagFilter = tags.length > 0 ? exactly(tags) : null;
  const href = `tensorboard/${url.query({ runFilter, tagFilter, smoothing })}#timeseries`;
  return { href, title: "Open the same charts in TensorBoard" };
}

/**
 * The time series of a run's training, or else whatever page TensorBoard begins with.
 * @param {LiveRun | undefined} run
 * @returns {Destination}
 */
export function chartsPage(run) {
  const hasCharts = (/** @type {LiveRun} */ { scalars, plugins }) =>
    Object.keys(scalars).length > 0 || Object.keys(plugins).some((plugin) => IN_TIME_SERIES.has(plugin));
  const training = run && trainingOf(run.name);
  const runs = training?.runs.filter(hasCharts).map(({ name }) => name) ?? [];
  if (runs.length === 0) return { href: "tensorboard/", title: "Open TensorBoard with all runs" };
  return { ...timeSeries({ runs }), title: `Open the charts of “${training?.name}” in TensorBoard` };
}

/**
 * The page with the data that a run has for one plugin.
 * @param {LiveRun} run
 * @param {string} plugin
 * @returns {Destination}
 */
export function pluginPage(run, plugin) {
  const title = "Open in TensorBoard";
  if (IN_TIME_SERIES.has(plugin)) return { ...timeSeries({ runs: [run.name] }), title };
  const runFilter = encodeURIComponent(exactly([run.name]));
  return { href: `tensorboard/#${encodeURIComponent(plugin)}&regexInput=${runFilter}`, title };
}

/**
 * @param {LiveRun} run
 * @returns {Destination}
 */
export function graphsPage(run) {
  if (!run.graphs.some(({ format }) => GRAPH_FORMATS.has(format))) return chartsPage(run);
  return { href: forOneRun("graphs", run), title: `Open the graph of “${run.name}” in TensorBoard` };
}

/**
 * The page for the profile in our URL. TensorBoard shows traced steps on its graph, and leaves XPlanes to XProf.
 * @param {LiveRun} run
 * @returns {Destination}
 */
export function profilesPage(run) {
  const name = url.get("profile");
  const profile = run.profiles.find((each) => (name === null ? each.default : each.name === name));
  const isTraced = profile ? profile.tagged : run.profiles.some(({ tagged }) => tagged);
  if (isTraced) return graphsPage(run);
  if (profile?.format !== "xplane" || LOOSE_PROFILE.test(profile.name)) return chartsPage(run);
  if (canShow("profile")) {
    const capture = run.name === "." ? profile.name : `${run.name}/${profile.name}`;
    return { href: `tensorboard/${url.query({ run: capture })}#profile`, title: "Open this profile in XProf" };
  }
  const { href, title } = chartsPage(run);
  const hasNothingElse = href === "tensorboard/";
  if (hasNothingElse) return { href: "tensorboard/#profile_redirect", title: "TensorBoard needs XProf for a profile" };
  return { href, title: `${title}. For the profile it needs XProf: pip install xprof` };
}

/**
 * @param {LiveRun} run
 * @returns {Destination}
 */
export function debuggerPage(run) {
  if (!canShow("debugger_v2") || !run.recordings.some(({ format }) => format === "tfdbg_v2")) return chartsPage(run);
  return { href: forOneRun("debugger-v2", run), title: `Open the dump of “${run.name}” in TensorBoard's debugger` };
}

/**
 * A link to TensorBoard, or null if the server runs without one.
 * @param {Destination} destination
 * @param {Attributes} attributes
 * @param {Child} text
 */
export function tensorBoardLink(destination, attributes, text) {
  return headerLink() && el("a", { ...destination, target: "_blank", ...attributes }, text);
}

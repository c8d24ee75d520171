// The runs, kept up to date by the server's events.
/** @import { LiveRun, Problem, RunChanges } from "#api" */
import { retryFailures } from "./api.js";

/** The fields of a run that list what it holds besides scalars. */
export const SOURCE_KINDS = /** @type {const} */ ([
  "graphs",
  "profiles",
  "checkpoints",
  "logs",
  "recordings",
  "journals",
]);
/** @typedef {(typeof SOURCE_KINDS)[number]} SourceKind */

/**
 * The runs that one training wrote, which the API calls an experiment.
 * @typedef {object} Training
 * @property {string} name The folder that has them.
 * @property {LiveRun[]} runs Its own folder first, then training or workers, then validation.
 */

const RECONNECT_MS = 3000;
const UNAUTHORIZED = 401;
export const logFolders = [...document.querySelectorAll("#runs footer div")].map(
  (line) => line.getAttribute("title") ?? "",
);

/** What the server last said about the log directory, and whether it can be reached. */
export const live = {
  /** @type {Map<string, LiveRun>} By name, in the server's order. */
  runs: new Map(),
  /** @type {Map<string, string[]>} The runs of each experiment that is more than one run of its own name. */
  groups: new Map(),
  /** @type {Map<string, Training>} By name, in the order of their runs. */
  trainings: new Map(),
  /** Goes up whenever a run changes, comes or goes. */
  revision: 0,
  /** @type {Problem[]} Those in folders that hold no run. */
  problems: [],
  /** @type {string[]} The log directories that don't exist yet. */
  missing_roots: [],
  /** Whether every folder has been listed once. */
  scanned: false,
  total_bytes: 0,
  unread_bytes: 0,
  /** What the demo is training just now, if anything. */
  activity: "",
  offline: false,
  /** Whether the server no longer accepts our token. */
  locked: false,
};

/** @type {Map<string, string>} For each run in `live.groups`, its training's name. */
let trainingNames = new Map();

/**
 * Whether a folder is no training, but has only the file that `hp.hparams_config` writes around those of a sweep.
 * @param {Training} training
 * @param {Set<string>} parents The folders that have trainings in them.
 */
function onlyDescribesSweep({ name, runs }, parents) {
  if (runs.length !== 1 || !parents.has(name)) return false;
  const [run] = runs;
  const lists = [Object.keys(run.scalars), run.problems, ...SOURCE_KINDS.map((kind) => run[kind])];
  return Object.keys(run.plugins).join() === "hparams" && lists.every((list) => list.length === 0);
}

function groupRuns() {
  const names = new Set([...live.runs.keys()].map((name) => trainingNames.get(name) ?? name));
  const runsOf = (/** @type {string} */ name) =>
    (live.groups.get(name) ?? [name]).flatMap((run) => live.runs.get(run) ?? []);
  const parents = new Set(
    [...names].filter((name) => name !== ".").flatMap((name) => [".", name.replace(/\/?[^/]*$/, "")]),
  );
  const trainings = [...names].map((name) => ({ name, runs: runsOf(name) }));
  return new Map(trainings.filter((each) => !onlyDescribesSweep(each, parents)).map((each) => [each.name, each]));
}

/** @param {RunChanges} changes */
function applyChanges({ changed, names, groups: newGroups, ...state }) {
  if (live.offline) retryFailures();
  for (const run of changed) live.runs.set(run.name, run);
  if (names) live.runs = new Map(names.map((name) => [name, /** @type {LiveRun} */ (live.runs.get(name))]));
  if (newGroups) {
    live.groups = new Map(Object.entries(newGroups));
    trainingNames = new Map([...live.groups].flatMap(([name, runs]) => runs.map((run) => [run, name])));
  }
  if (changed.length > 0 || names || newGroups) {
    live.trainings = groupRuns();
    live.revision += 1;
  }
  Object.assign(live, state, { offline: false, locked: false });
}

async function isLockedOut() {
  const response = await fetch("./", { method: "HEAD" }).catch(() => null);
  return response?.status === UNAUTHORIZED;
}

/**
 * Keeps `live` up to date for as long as the page is open.
 * @param {() => void} onChange
 */
export function follow(onChange) {
  /** @type {EventSource | undefined} */
  let current;

  function connect() {
    current?.close();
    const events = new EventSource("api/v1/live");
    current = events;
    events.onmessage = (event) => {
      applyChanges(JSON.parse(event.data));
      onChange();
    };
    events.onerror = async () => {
      live.offline = true;
      onChange();
      // A browser retries a dropped connection by itself, but gives up on an error status, and doesn't say which.
      if (events.readyState !== EventSource.CLOSED) return;
      live.locked = await isLockedOut();
      onChange();
      setTimeout(() => {
        if (current === events && !document.hidden) connect();
      }, RECONNECT_MS);
    };
  }

  // A browser allows six connections to a server, so six tabs that each held one would block everything else.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) current?.close();
    else connect();
  });
  if (!document.hidden) connect();
}

/**
 * The run of this name, or else the first run of the training of this name.
 * @param {string | null} name
 */
export const runNamed = (name) => (name === null ? undefined : (live.runs.get(name) ?? runsNamed(name).at(0)));

/**
 * All runs of the training with this name, or else the one run, or none.
 * @param {string | null} name
 */
export function runsNamed(name) {
  if (name === null) return [];
  const run = live.runs.get(name);
  return live.trainings.get(name)?.runs ?? (run ? [run] : []);
}

/**
 * The training that has a run, by the name of either.
 * @param {string | null} name
 */
export const trainingOf = (name) => (name === null ? undefined : live.trainings.get(trainingNames.get(name) ?? name));

/** @param {Training} training */
export const lastWriteOf = ({ runs }) => Math.max(...runs.map((run) => run.last_write));

/**
 * A run's source of this name, or without a name its default one. If there is none, the result has only the name, so
 * that a view can still ask for it and show the server's refusal.
 * @template {SourceKind} Kind
 * @param {LiveRun} run
 * @param {Kind} kind
 * @param {string | null} name
 * @returns {Partial<LiveRun[Kind][number]> & { name: string }}
 */
export function sourceOf(run, kind, name) {
  /** @type {LiveRun[Kind][number][]} */
  const sources = run[kind];
  const found = sources.find((source) => (name == null ? source.default : source.name === name));
  return found ?? /** @type {Partial<LiveRun[Kind][number]> & { name: string }} */ ({ name });
}

/**
 * A run's name for people. The log directory itself is the run `.`, which is easy to overlook.
 * @param {string} name
 */
export function runLabel(name) {
  const folder = logFolders[0].split(/[/\\]/).at(-1);
  return name === "." ? `${folder} (.)` : name;
}

/**
 * Whether a run is the evaluation of a training, which Keras and Estimators log as a run of its own.
 * @param {LiveRun} run
 */
export const isEvaluation = (run) => /(^|\/)(val(id(at(e|ion))?)?|dev|eval(uation|_\w+)?|test(ing)?)$/i.test(run.name);

/**
 * How many folders the paths of two runs begin with alike.
 * @param {LiveRun} first
 * @param {LiveRun} second
 */
function sharedFolders(first, second) {
  const [firstPath, secondPath] = [first, second].map(({ name }) => (name === "." ? [] : name.split("/")));
  let shared = 0;
  while (shared < firstPath.length && firstPath[shared] === secondPath[shared]) shared += 1;
  return shared;
}

/**
 * The run that holds a run's checkpoints or graphs: itself, else its nearest relative, or the only one that has any.
 * @param {LiveRun} run
 * @param {SourceKind} kind
 * @returns {LiveRun | undefined}
 */
export function relativeWith(run, kind) {
  if (run[kind].length) return run;
  const holders = [...live.runs.values()].filter((other) => other[kind].length);
  if (holders.length === 1) return holders[0];
  const relatives = holders.filter((other) => sharedFolders(run, other) > 0);
  return relatives.sort((a, b) => sharedFolders(run, b) - sharedFolders(run, a)).at(0);
}

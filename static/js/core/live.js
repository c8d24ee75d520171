// The runs, kept up to date by the server's events.
import { retryFailures } from "./api.js";
import { colourRuns } from "./theme.js";

const logFolders = [...document.querySelectorAll("#runs footer div")].map(({ title }) => title);

export const live = {
  runs: new Map(),
  problems: [],
  missing_roots: [],
  scanned: false,
  total_bytes: 0,
  unread_bytes: 0,
  offline: false,
  locked: false,
};

export function follow(onChange) {
  let source;

  function connect() {
    source?.close();
    const own = (source = new EventSource("api/v1/live"));
    own.onmessage = (event) => {
      const { changed, names, ...rest } = JSON.parse(event.data);
      if (live.offline) retryFailures();
      for (const run of changed) live.runs.set(run.name, run);
      if (names) live.runs = new Map(names.map((name) => [name, live.runs.get(name)]));
      Object.assign(live, rest, { offline: false, locked: false });
      colourRuns([...live.runs.keys()], logFolders, live.scanned);
      onChange();
    };
    own.onerror = async () => {
      live.offline = true;
      onChange();
      // A browser retries a dropped connection by itself, but gives up on an error status, and doesn't say which.
      if (own.readyState !== EventSource.CLOSED) return;
      live.locked = (await fetch("./", { method: "HEAD" }).catch(() => null))?.status === 401;
      onChange();
      setTimeout(() => source === own && !document.hidden && connect(), 3000);
    };
  }

  // A browser allows six connections to a server, so six tabs that each held one would block everything else.
  document.addEventListener("visibilitychange", () => (document.hidden ? source?.close() : connect()));
  if (!document.hidden) connect();
}

/** The source that the URL names, or the run's default one. `kind` is graphs, profiles, checkpoints or recordings. */
export const sourceOf = (run, kind, name) =>
  run[kind].find((source) => (name == null ? source.default : source.name === name)) ?? { name };

/** The log directory itself is the run `.`, which is easy to overlook. */
export function runLabel(name) {
  const folder = logFolders[0].split(/[/\\]/).at(-1);
  return name === "." ? `${folder} (.)` : name;
}

/** Keras and Estimators log a training's evaluation as a run of its own. */
export const isEvaluation = (run) => /(^|\/)(val(id(ation)?)?|eval(_\w+)?|test)$/.test(run.name);

/** The run that holds a run's checkpoints or graphs: itself, else its nearest relative, or the only one that has any. */
export function relativeWith(run, kind) {
  const path = (name) => (name === "." ? [] : name.split("/"));
  const shared = (other) => [...path(run.name), null].findIndex((part, index) => part !== path(other.name)[index]);
  const others = [...live.runs.values()].filter((other) => other[kind].length);
  const [best] = others.toSorted((a, b) => shared(b) - shared(a));
  return run[kind].length ? run : best && (others.length === 1 || shared(best) > 0) && best;
}

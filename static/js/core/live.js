// The runs, kept up to date by the server's events.
import { retryFailures } from "./api.js";

export const live = {
  runs: new Map(),
  problems: [],
  missing_roots: [],
  scanned: false,
  total_bytes: 0,
  unread_bytes: 0,
  offline: false,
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
      Object.assign(live, rest, { offline: false });
      onChange();
    };
    own.onerror = () => {
      live.offline = true;
      onChange();
      // A browser retries a dropped connection by itself, but gives up on an error status, as from a proxy.
      if (own.readyState === EventSource.CLOSED) setTimeout(() => source === own && !document.hidden && connect(), 3000);
    };
  }

  // A browser allows six connections to a server, so six tabs that each held one would block everything else.
  document.addEventListener("visibilitychange", () => (document.hidden ? source?.close() : connect()));
  if (!document.hidden) connect();
}

/** The source that the URL names, or the run's default one. `kind` is graphs, profiles or checkpoints. */
export const sourceOf = (run, kind, name) =>
  run[kind].find((source) => (name == null ? source.default : source.name === name)) ?? { name };

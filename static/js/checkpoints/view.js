// The Checkpoints page: what one holds, how a run's change, how two differ, and why one won't restore.
/** @import { CheckpointListing, ListedTensor, LiveRun } from "#api" */
/** @import { CreateView } from "../shell/pages.js" */
/** @import { CreatePane } from "../widgets/controls.js" */
import { get, whenChanged } from "../core/api.js";
import { el, setChildren } from "../core/dom.js";
import { date } from "../core/format.js";
import { sourceOf } from "../core/live.js";
import * as url from "../core/url.js";
import { panes, picker, searchBox, tabs } from "../widgets/controls.js";
import { notices } from "../widgets/notices.js";
import { createDiff } from "./diff.js";
import { createFailedRestore } from "./failed.js";
import { createHistory } from "./history.js";
import { createRestore } from "./restore.js";
import { createTensorDetails } from "./tensor.js";
import { createVariables } from "./variables.js";

/** @typedef {{ run: string, checkpoint: string }} CheckpointNames What tells a route the checkpoint. */
/**
 * What each tab is updated with.
 * @typedef {object} TabState
 * @property {LiveRun} run
 * @property {CheckpointNames} names
 * @property {string | undefined} version Differs whenever the checkpoint's files do.
 * @property {CheckpointListing} listing
 * @property {string} filter The filter's text, in lower case.
 * @property {(tensor: { name?: string, key?: string | null }) => boolean} matches Whether the filter lets it through.
 * @property {ListedTensor | undefined} selected
 */
/** @typedef {CreatePane<TabState>} CreateTab */

const TITLES = { variables: "Variables", history: "History", diff: "Diff", restore: "Restore" };
const TABS = { variables: createVariables, history: createHistory, diff: createDiff, restore: createRestore };

/**
 * The tensor that the URL's `node` means. A graph may call a variable by its parts, or by a longer or shorter path.
 * @param {readonly ListedTensor[]} tensors
 * @param {string | null} node
 */
function findTensor(tensors, node) {
  if (node === null) return undefined;
  const name = node.replace(/\/part_\d+/, "");
  const exact = tensors.find(({ key }) => key === node) ?? tensors.find((tensor) => tensor.name === name);
  if (exact) return exact;
  const alike = tensors.filter((tensor) => `/${tensor.name}`.endsWith(`/${name}`) || name.endsWith(`/${tensor.name}`));
  return alike.length === 1 ? alike[0] : undefined;
}

/**
 * The picker's options: the current checkpoint, then the others from the newest.
 * @param {LiveRun} run
 */
function checkpointOptions(run) {
  const current = sourceOf(run, "checkpoints", null).name;
  const others = run.checkpoints.filter((other) => !other.default).map(({ name }) => [name, name]);
  return [[current, `${current} (current)`], ...others.toReversed()];
}

/**
 * The failed restore to show in place of a checkpoint. It is the run's last, unless the URL has another, a model or an
 * error. An empty `restore` in the URL means none.
 * @param {LiveRun} run
 * @param {string} tab
 */
function shownFailure(run, tab) {
  const chosen = url.get("restore");
  const last = run.restores.at(-1)?.name ?? null;
  if (run.checkpoints.length === 0) return chosen || last;
  if (tab !== "restore" || chosen === "") return null;
  return chosen ?? (url.get("pasted_error") === null && url.get("model") === null ? last : null);
}

/** @param {LiveRun} run */
function failureOptions(run) {
  const failures = run.restores.map(({ name, time }) => [name, date(time)]).toReversed();
  return run.checkpoints.length > 0 ? [["", "None"], ...failures] : failures;
}

/** @type {CreateView} */
export function createView(root, lifetime) {
  const checkpoints = picker("Checkpoint", (checkpoint) => url.set({ checkpoint }));
  const failures = picker("Failed restore", (restore) => url.set({ restore }));
  const tabLinks = tabs({ sort: null, node: null });
  const filterBox = searchBox("Filter variables", "filter");
  const problems = el("div");
  const content = el("div", { style: "display:contents" });
  const toolbar = el("div", { class: "toolbar" }, checkpoints.element, tabLinks.element);
  toolbar.append(failures.element, filterBox.element);
  setChildren(root, toolbar, problems, content);
  const showPane = panes(content, lifetime);
  const showTensor = createTensorDetails(lifetime);

  /** @type {LiveRun | undefined} */
  let run;
  /** @type {string | undefined} */
  let newestVersion;
  /** @type {Pick<TabState, "names" | "version" | "listing"> | null} */
  let loaded = null;

  /**
   * @param {CheckpointNames} names
   * @param {AbortSignal} signal
   */
  async function loadListing(names, signal) {
    const version = newestVersion;
    loaded = { names, version, listing: await get("checkpoint", names, signal) };
    setChildren(problems, notices(loaded.listing.problems));
    draw();
  }
  const load = whenChanged(lifetime, loadListing, { essential: true });

  function draw() {
    const tab = tabLinks.update(run?.restores.length ? { ...TITLES, restore: "⚠ Restore" } : TITLES);
    if (!run) return;
    const filter = filterBox.update();
    /** @type {TabState["matches"]} */
    const matches = ({ name, key }) => `${name ?? ""}\n${key ?? ""}`.toLowerCase().includes(filter);
    const restore = shownFailure(run, tab);
    for (const { element } of [checkpoints, tabLinks]) element.hidden = run.checkpoints.length === 0;
    failures.element.hidden = run.restores.length === 0 || (tab !== "restore" && !restore);
    failures.update(failureOptions(run), restore ?? "");
    problems.hidden = restore !== null;
    if (restore) {
      showPane(createFailedRestore, { run, restore, filter, matches });
      showTensor(undefined, undefined, run);
      return;
    }
    if (!loaded) return;
    const selected = findTensor(loaded.listing.tensors, url.get("node"));
    showPane(TABS[tab], { ...loaded, run, filter, matches, selected });
    showTensor(selected && { ...loaded.names, key: selected.key }, loaded.version, run);
  }

  return {
    update(current) {
      run = current;
      if (!run) return;
      const source = sourceOf(run, "checkpoints", url.get("checkpoint"));
      newestVersion = source.version;
      checkpoints.update(checkpointOptions(run), source.name);
      checkpoints.element.title = source.time ? `Written ${date(source.time)}` : "";
      if (run.checkpoints.length > 0) load({ run: run.name, checkpoint: source.name }, source.version);
      draw();
    },
  };
}

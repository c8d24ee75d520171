// The doctor's answer for a restore that failed in the run's script. Its checkpoint need not be in any run.
/** @import { FailedMatch, LiveRun } from "#api" */
/** @import { CreatePane } from "../widgets/controls.js" */
/** @import { TabState } from "./view.js" */
import { get, whenChanged } from "../core/api.js";
import { el, renewChildren } from "../core/dom.js";
import { foldsVersion } from "./folds.js";
import { drawMatch } from "./match.js";

/** @typedef {Pick<TabState, "filter" | "matches"> & { run: LiveRun, restore: string }} FailureState */

/** @param {FailedMatch} match */
function drawRemarks({ path, file, line, remarks }) {
  const place = file === null ? "" : ` at ${file}:${line}`;
  return el("p", { class: "muted" }, [`The restore of ${path} failed${place}.`, ...remarks].join(" "));
}

/** @type {CreatePane<FailureState>} */
export function createFailedRestore(root, lifetime) {
  /** @type {FailureState} */
  let state;
  /** @type {FailedMatch | null} */
  let match = null;
  /** What the answer was last drawn from, besides the match. */
  let drawnFrom = "";
  const result = el("div", { class: "report" });
  root.append(result);

  function draw() {
    // Only the checkpoint's listing was kept, so its keys are no links to values.
    if (match)
      renewChildren(
        result,
        drawMatch(match, state.matches, drawRemarks(match), (key) => key),
      );
  }

  /**
   * @param {{ run: string, restore: string }} names
   * @param {AbortSignal} signal
   */
  async function loadMatch(names, signal) {
    match = await get("checkpoint/failed", names, signal);
    draw();
  }
  const load = whenChanged(lifetime, loadMatch, { essential: true });

  return (current) => {
    state = current;
    load({ run: state.run.name, restore: state.restore });
    const inputs = JSON.stringify([state.filter, foldsVersion()]);
    if (inputs !== drawnFrom) draw();
    drawnFrom = inputs;
  };
}

// The Restore tab: chooses a model, and shows why this checkpoint won't go into it.
/** @import { CheckpointMatch } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { OtherSource } from "./others.js" */
/** @import { CreateTab, TabState } from "./view.js" */
import { ApiError, apiUrl, get, whenChanged } from "../core/api.js";
import { el, renewChildren, setChildren } from "../core/dom.js";
import * as url from "../core/url.js";
import { picker } from "../widgets/controls.js";
import { notice } from "../widgets/notices.js";
import { foldsVersion } from "./folds.js";
import { drawMatch } from "./match.js";
import { asOptions, otherSources } from "./others.js";
import { createErrorBox } from "./pasted.js";

/** @typedef {"picked" | "own graph" | "other graph"} Origin Whether the user chose the model, or which one we did. */

const NO_MODEL =
  "There is no graph or other checkpoint to hold this one against. Add the model's folder with another --logdir, " +
  "or call tfinspect.match_checkpoint(path, model).";
const CHOOSE_MODEL =
  "Choose the model that you want to restore into, or call tfinspect.match_checkpoint(path, model) in its script.";
const OTHER_MODEL =
  "That error comes from another model or another checkpoint: the model under “Restore into” finds all that it needs " +
  "in this one. Choose the two that failed, or call tfinspect.match_checkpoint(path, model) in its script.";
const OWN_GRAPH =
  "This is about the graph of the checkpoint's own run. If your model has changed since, choose it above, " +
  "or call tfinspect.match_checkpoint(path, model) in its script.";
const SAVED_WITH_A_CHECKPOINT = /\.meta$|saved_model\.pb/;

/**
 * The model that the URL names, or else an obvious one: the run's own graph, or the only graph of any other run.
 * A `.meta` and a SavedModel always fit the checkpoint that was saved with them, and so does the next checkpoint.
 * @param {OtherSource[]} models
 * @param {string} run
 * @returns {{ model: OtherSource | undefined, origin: Origin }}
 */
function chooseModel(models, run) {
  const picked = models.find(({ id }) => id === url.get("model"));
  if (picked) return { model: picked, origin: "picked" };
  const graphs = models.filter(({ kind, name }) => kind === "graph" && !SAVED_WITH_A_CHECKPOINT.test(name));
  const own = graphs.find((graph) => graph.run === run);
  if (own) return { model: own, origin: "own graph" };
  return { model: graphs.length === 1 ? graphs[0] : undefined, origin: "other graph" };
}

/**
 * The doctor's answer, unless there is a sign that it is about the wrong model.
 * @param {CheckpointMatch} match
 * @param {Origin} origin
 * @param {boolean} isErrorAMismatch
 * @param {TabState["matches"]} matches
 */
function drawAnswer(match, origin, isErrorAMismatch, matches) {
  if (origin === "other graph" && !match.variables.some(({ key }) => key)) {
    return notice({ severity: "", message: `The graph above has nothing in common with it. ${CHOOSE_MODEL}` });
  }
  if (match.restores && isErrorAMismatch) return notice({ severity: "warning", message: OTHER_MODEL });
  const remark = origin === "own graph" && match.restores && el("p", { class: "muted" }, OWN_GRAPH);
  return drawMatch(match, matches, remark);
}

/** @type {CreateTab} */
export function createRestore(root, lifetime) {
  /** @type {TabState} */
  let state;
  /** @type {CheckpointMatch | null} */
  let match = null;
  /** @type {Origin} */
  let origin = "picked";
  let isErrorAMismatch = false;
  /** @type {string | null} What the answer was last drawn from, besides the match. */
  let drawnFrom = null;

  const modelPicker = picker("Restore into", (model) => url.set({ model: model || null }));
  const jsonLink = el("a", { class: "button push", download: "match.json" }, "JSON");
  const errorBox = createErrorBox(lifetime, (isMismatch) => {
    isErrorAMismatch = isMismatch;
    draw();
  });
  const result = el("div");
  root.append(
    el("div", { class: "toolbar" }, modelPicker.element, jsonLink),
    el("div", { class: "report" }, errorBox.element, result),
  );

  /**
   * @param {{ wanted: GetParameters<"checkpoint/match"> | undefined, hasModels: boolean }} request
   * @param {AbortSignal} signal
   */
  async function loadMatch({ wanted, hasModels }, signal) {
    match = null;
    drawnFrom = null;
    setChildren(result, !wanted && notice({ severity: "", message: hasModels ? CHOOSE_MODEL : NO_MODEL }));
    if (!wanted) return;
    try {
      match = await get("checkpoint/match", wanted, signal);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      setChildren(result, notice({ severity: "warning", message: error.message }));
    }
    draw();
  }
  const load = whenChanged(lifetime, loadMatch);

  /** Drawing again would drop the text that the user has selected, so it is done only after a change. */
  function draw() {
    const inputs = JSON.stringify([state.filter, isErrorAMismatch, origin, foldsVersion()]);
    if (!match || inputs === drawnFrom) return;
    drawnFrom = inputs;
    renewChildren(result, drawAnswer(match, origin, isErrorAMismatch, state.matches));
  }

  return (current) => {
    state = current;
    const models = otherSources(state.run, ["graph", "checkpoint"], state.names.checkpoint);
    const choice = chooseModel(models, state.run.name);
    const { model } = choice;
    origin = choice.origin;
    modelPicker.element.hidden = models.length === 0;
    if (model) modelPicker.update(asOptions(models), model.id);
    else modelPicker.update([["", "Choose a model…"], ...asOptions(models)], "");

    const wanted = model && { ...state.names, model_run: model.run, kind: model.kind, model: model.name };
    jsonLink.hidden = !wanted;
    if (wanted) jsonLink.href = apiUrl("checkpoint/match", wanted);
    load({ wanted, hasModels: models.length > 0 }, state.version);
    errorBox.update(state);
    draw();
  };
}

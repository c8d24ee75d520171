// The details panel for one recorded tensor: its line, its inputs and recipients, and its values.
/** @import { InspectedTensor, LiveRun, RecordedTensor } from "#api" */
/** @import { Child } from "../core/dom.js" */
/** @import { RecordingNames } from "./parts.js" */
import { get, whenChanged } from "../core/api.js";
import { el } from "../core/dom.js";
import { integer, shape } from "../core/format.js";
import * as url from "../core/url.js";
import { facts, hideDetails, opLinks, section, showDetails } from "../shell/details.js";
import { createValues, statistics } from "../tensor/viewer.js";
import { linkHere } from "../widgets/controls.js";
import { drawBadValues, drawSource, drawTensorTable, selecting, tensorName } from "./parts.js";

/**
 * The tensor that the URL asks for, by its row or by its node.
 * @typedef {{ names: RecordingNames, version: string | undefined, row: number | null, node: string | null }} Selection
 */
/** @typedef {{ selection: Selection, tensor: InspectedTensor }} ShownTensor */

const SELECTION_PARAMETERS = ["row", "node", "index"];
const SOURCE_LINES_ON_EACH_SIDE = 3;
/** The table of values shows a tensor's last axes, and begins a little before a position that it is to show. */
const SHOWN_AXES = 2;
const VALUES_BEFORE = 2;

/**
 * An index that brings a position into the table of values, such as "7, 38:, 0:" for [7, 40, 1].
 * @param {number[]} position
 */
function indexAround(position) {
  const firstShownAxis = position.length - SHOWN_AXES;
  return position.map((at, axis) => (axis < firstShownAxis ? at : `${Math.max(at - VALUES_BEFORE, 0)}:`)).join(", ");
}

/** @param {InspectedTensor} tensor */
function headingOf(tensor) {
  const dtypeAndShape = `${tensor.dtype} ${shape(tensor.shape)}`.trim();
  const subtitle = [tensor.type, dtypeAndShape, tensor.phase].filter((part) => part !== "").join(" · ");
  return { title: tensorName(tensor), subtitle, clears: SELECTION_PARAMETERS, wide: true };
}

/** @param {InspectedTensor} tensor */
function drawFacts({ step, layer, forward, first_bad: firstBad }) {
  const firstBadLink = firstBad?.length ? linkHere({ index: indexAround(firstBad) }, {}, shape(firstBad)) : null;
  return facts([
    ["Step", step],
    ["Layer", layer],
    ["Gradient of", forward && linkHere(selecting(forward), {}, forward.op)],
    ["First bad value", firstBadLink],
  ]);
}

/** @param {InspectedTensor} tensor */
function drawCallers({ stack }) {
  const callers = stack.slice(1);
  if (callers.length === 0) return null;
  const lines = callers.map((frame) =>
    el("div", { class: "mono" }, `${frame.file}:${frame.line} in ${frame.function}`),
  );
  return el("details", { class: "muted" }, el("summary", {}, "Called from"), lines);
}

/**
 * @param {string} title
 * @param {RecordedTensor[]} tensors
 */
function drawNeighbours(title, tensors) {
  const entries = tensors.map((tensor) => ({ tensor }));
  return section(`${title} (${integer(tensors.length)})`, drawTensorTable(title, entries));
}

/**
 * @param {InspectedTensor} tensor
 * @param {Child} valuesSection The table, which is shown only if the values could be read.
 */
function drawValues(tensor, valuesSection) {
  const { values } = tensor;
  if (values && !values.error) return [section("Statistics", statistics(values)), valuesSection];
  const reason = values?.error ?? "Its values were not recorded.";
  return section("Values", el("p", { class: "muted" }, drawBadValues(tensor), " ", reason));
}

/**
 * @param {LiveRun} run
 * @param {InspectedTensor} tensor
 * @param {Child} valuesSection
 */
function showTensor(run, tensor, valuesSection) {
  showDetails(
    headingOf(tensor),
    opLinks(run, tensor.node),
    drawFacts(tensor),
    drawSource(tensor, SOURCE_LINES_ON_EACH_SIDE),
    drawCallers(tensor),
    drawNeighbours("Inputs", tensor.inputs),
    drawNeighbours("Recipients", tensor.recipients),
    drawValues(tensor, valuesSection),
  );
}

/**
 * Returns a function that shows the tensor which the URL selects. It is given no names for a run without tensors.
 * @param {AbortSignal} lifetime
 * @param {(row: number | null) => void} onRow Is told which row the URL's `row` or `node` stands for.
 * @returns {(run: LiveRun, names: RecordingNames | null, version: string | undefined) => void}
 */
export function createDetails(lifetime, onRow) {
  const values = createValues(lifetime, "numerics");
  /** @type {LiveRun} */
  let run;
  /** @type {ShownTensor | null} */
  let shown = null;

  function updateValues() {
    const wanted = shown?.tensor.has_values ? { ...shown.selection.names, row: shown.tensor.row } : null;
    values.update(wanted, shown?.selection.version);
  }

  /** @param {ShownTensor | null} next */
  function noteShown(next) {
    shown = next;
    onRow(next ? next.tensor.row : null);
    updateValues();
  }

  /**
   * @param {Selection | null} selection
   * @param {AbortSignal} signal
   */
  async function loadTensor(selection, signal) {
    if (!selection) {
      noteShown(null);
      hideDetails();
      return;
    }
    const { names, row, node } = selection;
    const answer = await get("numerics/tensor", { ...names, row, node }, signal);
    if ("missing" in answer) {
      noteShown(null);
      showDetails({ title: node ?? "", clears: SELECTION_PARAMETERS }, el("p", { class: "muted" }, answer.missing));
      return;
    }
    noteShown({ selection, tensor: answer });
    values.place(answer.values, (/** @type {Child} */ valuesSection) => showTensor(run, answer, valuesSection));
  }
  const load = whenChanged(lifetime, loadTensor);

  return (currentRun, names, version) => {
    run = currentRun;
    const row = url.getNumbers("row", 1)?.[0] ?? null;
    const node = url.get("node");
    load(names && (row !== null || node !== null) ? { names, version, row, node } : null);
    updateValues();
  };
}

// What the verdict, the table and the details panel all show of a recorded tensor.
/** @import { InspectedTensor, NanOrigin, RecordedTensor } from "#api" */
import { el, keepPath } from "../core/dom.js";
import { integer, shape, value } from "../core/format.js";
import * as url from "../core/url.js";
import { linkHere } from "../widgets/controls.js";
import { sourceBox } from "../widgets/source.js";

/** @typedef {{ run: string, recording: string }} RecordingNames What the routes know a recording by. */
/** @typedef {{ tensor: RecordedTensor, label?: string }} LabelledTensor */

/**
 * Such as "dense/MatMul", "split:1" for a later output, or "kernel ← AssignSub" for a write.
 * @param {RecordedTensor} tensor
 */
export function tensorName({ op, slot, variable }) {
  if (variable) return `${variable} ← ${op}`;
  return slot > 0 ? `${op}:${slot}` : op;
}

/**
 * The changes to the URL that select a tensor. They name its step, so that the table stays there when the panel closes.
 * @param {RecordedTensor} tensor
 */
export const selecting = ({ row, node, turn }) => ({ row, node, turn, index: null });

/**
 * A link that selects a tensor.
 * @param {RecordedTensor} tensor
 */
export const tensorHref = (tensor) => url.here(selecting(tensor));

/**
 * A red chip such as "3 NaN, 1 -Inf", or null for a finite tensor.
 * @param {RecordedTensor} tensor
 */
export function drawBadValues(tensor) {
  if (!tensor.is_bad) return null;
  const counts = { NaN: tensor.nan, Inf: tensor.positive_inf, "-Inf": tensor.negative_inf };
  const texts = Object.entries(counts).flatMap(([name, number]) => (number ? [`${integer(number)} ${name}`] : []));
  return el("span", { class: "chip bad" }, texts.join(", ") || "Inf or NaN");
}

/**
 * The range of its finite values, and how many are zero.
 * @param {RecordedTensor} tensor
 */
function drawRange({ min, max, zeros }) {
  if (min === max) return value(min);
  const zeroCount = zeros ? el("span", { class: "muted" }, `, ${integer(zeros)} zero`) : null;
  return [`${value(min)} to ${value(max)}`, zeroCount];
}

/** @param {LabelledTensor} entry */
function drawTensorRow({ tensor, label }) {
  const link = linkHere(selecting(tensor), { class: "with-swatch" }, keepPath(tensorName(tensor)));
  return el(
    "tr",
    {},
    label && el("th", {}, label),
    el("td", { class: "name" }, link),
    el("td", { class: "muted" }, shape(tensor.shape)),
    el("td", {}, drawRange(tensor), " ", drawBadValues(tensor)),
  );
}

/**
 * A short table of tensors, in which each name selects its tensor.
 * @param {string} title What a screen reader calls it.
 * @param {LabelledTensor[]} entries
 */
export const drawTensorTable = (title, entries) =>
  el("table", { class: "tensors", "aria-label": title }, entries.map(drawTensorRow));

/**
 * The file and line that made a tensor's op, with the source around it. Null if they are not known.
 * @param {NanOrigin | InspectedTensor} tensor
 * @param {number} linesOnEachSide
 */
export function drawSource(tensor, linesOnEachSide) {
  const { file, line } = tensor;
  if (!file || line === null) return null;
  const near = tensor.source.filter(([number]) => Math.abs(number - line) <= linesOnEachSide);
  return sourceBox(file, line, near, url.get("run"), sourceNote(tensor));
}

/**
 * Says so if the line that is shown did not make the op itself.
 * @param {NanOrigin | InspectedTensor} tensor
 */
function sourceNote(tensor) {
  if (tensor.owner) return `The op is inside Keras's ${tensor.owner}. This line makes that.`;
  if (tensor.is_built_in) return "The op is Keras's own. This line runs it.";
  return tensor.forward ? "the line of its forward op" : null;
}

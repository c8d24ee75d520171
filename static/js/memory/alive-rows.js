// The two tables of the tab "Alive": one row for each block, or one for each layer.
/** @import { LiveBlock, MemoryMoment } from "#api" */
/** @import { Column } from "../widgets/table.js" */
/** @import { Bands } from "./bands.js" */
import { el, keepPath, swatch } from "../core/dom.js";
import { bytes, nanoseconds, percent } from "../core/format.js";
import { inferredChip } from "../profile/place.js";
import { barColumn, nameColumn, numberColumn, textColumn } from "../widgets/table.js";
import { tensorText } from "./ops.js";

/**
 * What both kinds of row have. `share` is the length of its bar, and `rank` what it is sorted by.
 * @typedef {{ layer: string, bytes: number, band: string, colour: string, share: number, rank: number }} SizedRow
 */
/** @typedef {LiveBlock & SizedRow & { id: number, tensor: string, life: number | null }} BlockRow */
/** @typedef {(typeof LAYER_PARTS)[number] | "rest"} LayerPart */
/** @typedef {SizedRow & { id: string, ofAll: number } & Record<LayerPart, number>} LayerRow */

/** @type {Record<LiveBlock["kind"], { title: string, meaning: string }>} */
export const KINDS = {
  activations: { title: "Activations", meaning: "Made by the forward pass" },
  gradients: { title: "Gradients", meaning: "Made by the backward pass" },
  workspace: {
    title: "Workspace",
    meaning: "Freed again within its op's call, or the optimizer's intermediate values",
  },
  weights: { title: "Weights and state", meaning: "Variables that were made during the profile" },
  earlier: {
    title: "From before",
    meaning: "Allocated before the profile began: mostly the weights and the optimizer's state",
  },
  input: { title: "Input", meaning: "Batches, and tensors copied from another device" },
  other: { title: "Other", meaning: "Its op belongs to no layer" },
  unused: {
    title: "Unused",
    meaning: "Room in XLA's block that other moments of the step need, or that the allocator rounded it up by",
  },
};
/** The kinds that have a column of their own in the table of layers. */
const LAYER_PARTS = /** @type {const} */ (["activations", "gradients", "workspace"]);

/**
 * Whether an op's or a layer's name is a real one, unlike "(no op)" and the like.
 * @param {string} name
 */
export const isReal = (name) => !name.startsWith("(");

/** @type {(layer: string, row: SizedRow) => HTMLElement} */
const drawLayer = (layer, { colour }) => el("div", { class: "with-swatch" }, swatch(colour), keepPath(layer || "–"));
/** @param {BlockRow} row */
const markInferred = (row) => row.inferred && inferredChip();
/** @param {number} ns */
const lifeText = (ns) => (ns === Infinity ? "to the end" : nanoseconds(ns));

const SIZE_COLUMN = barColumn("Size", "bytes", bytes, {
  width: 150,
  sorter: (a, b, first, second) => first.getData().rank - second.getData().rank,
});

/** @type {Column<BlockRow>[]} */
export const BLOCK_COLUMNS = [
  { ...nameColumn("Op", "op", undefined, markInferred), minWidth: 240 },
  textColumn("Layer", "layer", { widthGrow: 2, minWidth: 90, responsive: 4 }, drawLayer),
  textColumn("Tensor", "tensor", { widthGrow: 2, minWidth: 180, responsive: 1 }),
  textColumn("Kind", "kind", { width: 116, responsive: 3 }, (_, /** @type {BlockRow} */ row) => KINDS[row.kind].title),
  numberColumn("Lifetime", "life", lifeText, { responsive: 2 }),
  SIZE_COLUMN,
];

/** @type {Column<LayerRow>[]} */
export const LAYER_COLUMNS = [
  textColumn("Layer", "layer", { widthGrow: 4, minWidth: 240 }, drawLayer),
  ...LAYER_PARTS.map((kind, position) =>
    numberColumn(KINDS[kind].title, kind, bytes, {
      width: 104,
      responsive: position + 1,
      headerTooltip: KINDS[kind].meaning,
    }),
  ),
  numberColumn("Other", "rest", bytes, { responsive: 4, headerTooltip: "Weights, input, and what is no tensor" }),
  numberColumn("Share", "ofAll", percent, { width: 76, headerTooltip: "Of all that is in use" }),
  SIZE_COLUMN,
];

/**
 * How long a block lives: Infinity if it outlives the profile, and null if it is no single block.
 * @param {LiveBlock} block
 */
function lifeOf({ born_ns: born, died_ns: died }) {
  if (born === null) return null;
  return died === null ? Infinity : died - born;
}

/**
 * The memory from before the profile, as one block.
 * @param {number} size
 * @returns {LiveBlock}
 */
function earlierBlock(size) {
  const unknown = { dtype: null, shape: null, requested_bytes: null, born_ns: null, died_ns: null };
  const op = "(allocated before the profile)";
  return { ...unknown, op, bytes: size, kind: "earlier", layer: "", in_xla: false, inferred: false };
}

/**
 * Gives each row its bar, of which the largest row's is full.
 * @template {{ bytes: number }} Row
 * @param {Row[]} rows
 */
export function withBars(rows) {
  const largest = rows.reduce((most, row) => Math.max(most, row.bytes), 1);
  return rows.map((row) => ({ ...row, share: row.bytes / largest }));
}

/**
 * All that is in use at a moment.
 * @param {MemoryMoment} moment
 * @param {Bands} bands
 * @returns {BlockRow[]}
 */
export function blockRows(moment, bands) {
  const earlier = moment.earlier_bytes ? [earlierBlock(moment.earlier_bytes)] : [];
  const rows = [...moment.blocks, ...earlier].map((block, id) => {
    const band = bands.bandOf(block);
    const rank = block.kind === "unused" ? 0 : block.bytes;
    return { ...block, id, band, colour: bands.colourOf(band), tensor: tensorText(block), life: lifeOf(block), rank };
  });
  return withBars(rows);
}

/** @param {BlockRow[]} blocks */
export const totalBytes = (blocks) => blocks.reduce((sum, block) => sum + block.bytes, 0);

/**
 * The blocks' totals by layer. The memory from before and XLA's unused room each count as a layer.
 * @param {BlockRow[]} blocks
 * @param {number} inUseBytes
 * @returns {LayerRow[]}
 */
export function layerRows(blocks, inUseBytes) {
  const groups = Map.groupBy(blocks, ({ kind, band, layer }) => (["earlier", "unused"].includes(kind) ? band : layer));
  const rows = [...groups].map(([layer, own]) => {
    const { band, colour, kind: firstKind } = own[0];
    const size = totalBytes(own);
    const [activations, gradients, workspace] = LAYER_PARTS.map((part) =>
      totalBytes(own.filter(({ kind }) => kind === part)),
    );
    const parts = { activations, gradients, workspace, rest: size - activations - gradients - workspace };
    const rank = firstKind === "unused" ? 0 : size;
    return { ...parts, id: layer, layer, band, colour, bytes: size, ofAll: size / inUseBytes, rank };
  });
  return withBars(rows);
}

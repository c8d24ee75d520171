// The tab "By op": what each op allocates, holds at once and leaves behind. Also the details of an op, for every tab.
/** @import { AllocatorSummary, LiveBlock, LiveRun, OpMemory } from "#api" */
/** @import { CreatePane } from "../widgets/controls.js" */
/** @import { Column } from "../widgets/table.js" */
/** @import { AllocatorState } from "./view.js" */
import { el } from "../core/dom.js";
import { bytes, count, shape, value } from "../core/format.js";
import * as url from "../core/url.js";
import { facts, hideDetails, nodeRanking, opLinks, opsWithin, section, showDetails } from "../shell/details.js";
import { barColumn, createTable, nameColumn, numberColumn, textColumn } from "../widgets/table.js";

/**
 * An op with its figures for one step, and the length of its bar.
 * @typedef {OpMemory & { allocated: number, retained: number, blocks: number, share: number }} OpTableRow
 */

const LISTED_TENSORS = 50;
const LISTED_OPS = 15;
/** What a tensor asked for is mentioned if it is less than this share of its block. */
const NEARLY_ALL = 0.98;
const NO_FREES =
  "This profile has each op's total but no frees, so there is no use over time. " +
  "Newer versions of TensorFlow record them.";

/** @type {Column<OpTableRow>[]} */
const COLUMNS = [
  nameColumn("Op", "op", () => true),
  textColumn("Type", "type", { widthGrow: 2, minWidth: 90, responsive: 3 }),
  numberColumn("Blocks", "blocks", value, { width: 76, responsive: 4, headerTooltip: "Allocations a step" }),
  numberColumn("Peak", "peak_bytes", bytes, {
    responsive: 2,
    headerTooltip: "The most that its blocks added up to at any one time",
  }),
  numberColumn("Retained", "retained", bytes, {
    responsive: 1,
    headerTooltip: "What it has not freed again when it ends, a step: all but its workspace",
  }),
  numberColumn("At the peak", "at_peak_bytes", bytes, {
    width: 104,
    responsive: 2,
    headerTooltip: "Alive at the peak of the traced blocks",
  }),
  barColumn("Allocated a step", "allocated", bytes, { width: 170 }),
];

/**
 * Such as "float32 [32, 10]".
 * @param {Pick<LiveBlock, "dtype" | "shape">} tensor
 */
export const tensorText = (tensor) => `${tensor.dtype ?? ""} ${shape(tensor.shape)}`.trim();

/**
 * @param {LiveRun} run
 * @param {string} name
 * @param {OpMemory[]} ops The ops within the scope.
 * @param {number} steps
 */
function showScope(run, name, ops, steps) {
  /** @param {"allocated_bytes" | "retained_bytes"} field */
  const perStep = (field) => bytes(ops.reduce((sum, op) => sum + op[field], 0) / steps);
  const hungriest = ops.slice(0, LISTED_OPS).map((op) => ({ name: op.op, value: op.allocated_bytes / steps }));
  showDetails(
    { title: name, subtitle: `A scope in which ${count(ops.length, "op")} allocated`, clears: ["node"] },
    opLinks(run, name),
    facts([
      ["Allocated a step", perStep("allocated_bytes")],
      ["Retained a step", perStep("retained_bytes")],
    ]),
    section("Its hungriest ops", nodeRanking(hungriest, bytes)),
  );
}

/**
 * @param {OpMemory} op
 * @param {number} steps
 */
function opFacts(op, steps) {
  return facts([
    ["Layer", op.layer],
    ["Allocated a step", bytes(op.allocated_bytes / steps)],
    ["Retained a step", bytes(op.retained_bytes / steps)],
    ["Most at once", bytes(op.peak_bytes)],
  ]);
}

/**
 * A block's size, and the tensor in it.
 * @param {LiveBlock} block
 */
function blockFact(block) {
  const requested = block.requested_bytes ?? block.bytes;
  const asked = requested < block.bytes * NEARLY_ALL ? `, of which it asked for ${bytes(requested)}` : "";
  return [bytes(block.bytes), (tensorText(block) || "no shape recorded") + asked];
}

/**
 * Fills the details panel for an op or a scope, or closes it.
 * @param {AllocatorState} state
 * @param {string | null} node
 */
export function showOp({ choice, allocator, steps }, node) {
  if (node === null) return hideDetails();
  const op = allocator.ops.find((row) => row.op === node);
  const within = op ? [] : opsWithin(allocator.ops, node, (row) => row.op);
  if (within.length) return showScope(choice.run, node, within, steps);
  const alive = allocator.at_peak.filter((block) => block.op === node).slice(0, LISTED_TENSORS);
  const nothing = `It allocated nothing from ${allocator.name} in these steps.`;
  showDetails(
    { title: node, subtitle: op?.type, clears: ["node"] },
    opLinks(choice.run, node),
    op ? opFacts(op, steps) : el("p", { class: "muted" }, nothing),
    alive.length > 0 && section("Alive at the traced peak", facts(alive.map(blockFact))),
  );
}

/**
 * @param {AllocatorState} state
 * @returns {OpTableRow[]}
 */
function tableRows({ allocator, steps, matches }) {
  const largest = allocator.ops[0]?.allocated_bytes || 1;
  return allocator.ops
    .filter(matches)
    .map((op) => ({
      ...op,
      allocated: op.allocated_bytes / steps,
      retained: op.retained_bytes / steps,
      blocks: op.allocations / steps,
      share: op.allocated_bytes / largest,
    }));
}

/** @type {CreatePane<AllocatorState>} */
export function createOps(root, lifetime) {
  /** @type {{ allocator: AllocatorSummary, filter: string, rows: OpTableRow[] } | null} */
  let shown = null;
  const noFrees = root.appendChild(el("div", { class: "notice" }, NO_FREES));
  /** @param {OpTableRow} row */
  const onChoose = (row) => url.set({ node: row.op });
  const fillTable = createTable(root, lifetime, { key: "op", placeholder: "No op matches.", onChoose });

  return (state) => {
    const { allocator, filter } = state;
    noFrees.hidden = allocator.traced_peak_bytes !== null || !allocator.ops.length;
    // The table is drawn again only for new rows.
    if (shown?.allocator !== allocator || shown.filter !== filter)
      shown = { allocator, filter, rows: tableRows(state) };
    fillTable({ columns: COLUMNS, rows: shown.rows, sortBy: "-allocated", selected: url.get("node") });
  };
}

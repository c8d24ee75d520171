// The columns of the op table. A column that would say nothing about these rows is left out.
/** @import { AnyRow, Grouping, TimeTable } from "../profile/time-table.js" */
/** @import { NameRoom } from "../widgets/column-fit.js" */
/** @import { Cell, Column } from "../widgets/table.js" */
import { el } from "../core/dom.js";
import { integer, microseconds, percent } from "../core/format.js";
import { PHASES, PYTHON_TIME } from "../profile/line-costs.js";
import { inferredChip } from "../profile/place.js";
import { rowsOf } from "../profile/time-table.js";
import { widthFor } from "../widgets/column-fit.js";
import { barColumn, nameColumn, numberColumn, textColumn } from "../widgets/table.js";

/** @type {Record<Grouping, string>} The title of each grouping, in the order that they are offered. */
export const GROUPINGS = { layer: "Layer", line: "Line", op: "Op", type: "Type", scope: "Scope", kernel: "Kernel" };

/** Where there is no room for all columns, those with the highest number are hidden first. */
const HIDING = {
  never: 0,
  phase: 1,
  layerStep: 1,
  calls: 2,
  mean: 2,
  type: 2,
  rate: 3,
  stepShare: 4,
  opStep: 4,
  inferred: 4,
  flops: 5,
  host: 5,
  percentile: 6,
  elapsed: 7,
};
/** The narrowest that the names get, and the most room that is made for them. */
const NAME_WIDTH = { least: 130, most: 560 };
/** The room for an op's colour and its gap, or for a line's code beside its name. */
const BESIDE_NAME = { op: 20, line: 300 };
/** In a narrow table the share does without its bar. */
const SHARE_WIDTH = { width: undefined, minWidth: 84, maxWidth: 120, widthGrow: 2 };
const MOST_TYPE_WIDTH = 170;
/** Columns are made as wide as this many of the slowest rows need. */
const MEASURED_ROWS = 40;
const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];
/** A title with more letters than this needs a wider column. */
const SHORT_TITLE = 7;
/** On a device, the host's time gets a column if any of this many slowest rows has some. */
const TELLING_ROWS = 20;
/** On the host, the total time gets a column if any row's is more than this many times its self time. */
const NOTABLE_RATIO = 1.01;

/**
 * @param {string} title
 * @param {string} field
 * @param {string} headerTooltip
 * @param {number} [responsive] One of HIDING.
 */
function timeColumn(title, field, headerTooltip, responsive = HIDING.never) {
  const width = title.length > SHORT_TITLE ? 90 : 76;
  return numberColumn(title, field, microseconds, { width, headerTooltip, responsive });
}

/**
 * @param {TimeTable} table
 * @returns {Column<AnyRow>[]}
 */
function nameColumns(table) {
  const { by } = table;
  /** @param {AnyRow} row */
  const code = (row) => "source" in row && el("code", { class: "keep-start muted" }, row.source ?? row.function);
  /** @param {AnyRow} row */
  const chip = (row) => by === "op" && row.inferred_us > 0 && inferredChip();
  const names = nameColumn(GROUPINGS[by], "name", () => by === "op", by === "line" ? code : chip);
  const column = { ...names, minWidth: NAME_WIDTH.least };
  if (table.by !== "op") return [column];
  const types = table.ops.slice(0, MEASURED_ROWS).map((op) => op.type);
  const width = Math.min(widthFor(["Type ↓", ...types]), MOST_TYPE_WIDTH);
  return [column, textColumn("Type", "type", { width, responsive: HIDING.type })];
}

/**
 * @param {TimeTable} table
 * @param {AnyRow[]} rows Those of its rows that are listed.
 * @returns {NameRoom}
 */
export function nameRoomFor({ by }, rows) {
  const beside = by === "op" || by === "line" ? BESIDE_NAME[by] : 0;
  const wanted = widthFor(rows.slice(0, MEASURED_ROWS).map((row) => row.name)) + beside;
  return { wanted: Math.min(wanted, NAME_WIDTH.most), yieldsTo: HIDING.mean };
}

/**
 * The time that the shares are of.
 * @param {TimeTable} table
 */
function mainTimeColumn({ basis }) {
  if (basis === "device") return timeColumn("Device", "device_us", "Summed time of its kernels and copies");
  const tooltip = "Summed host time, without the ops that it ran. Where the total differs, it has a column too";
  return timeColumn("Self", "self_us", tooltip);
}

/**
 * The figure that Graph, the findings and the report have too.
 * @param {TimeTable} table
 */
function perStepColumns({ by, basis, of_steps: ofSteps, steps }) {
  if (!ofSteps || steps.length < 2) return [];
  const tooltip = `Its summed ${basis} time in the mean step. What ran outside the steps is left out`;
  return [
    timeColumn("A step", "per_step_us", tooltip, by === "layer" || by === "line" ? HIDING.layerStep : HIDING.opStep),
  ];
}

/** @param {TimeTable} table */
function layerColumns(table) {
  if (table.by !== "layer") return [];
  const columns = [
    timeColumn("Forward", "forward_us", `Summed ${table.basis} time in the forward pass`),
    timeColumn("Backward", "backward_us", `Summed ${table.basis} time in its gradient`),
  ];
  if (table.layers.some((row) => row.inferred_us > 0)) {
    const tooltip = "The part whose layer was worked out, because XLA dropped the names";
    columns.push(timeColumn("Inferred", "inferred_us", tooltip, HIDING.inferred));
  }
  return columns;
}

/** @param {TimeTable} table */
function lineColumns(table) {
  if (table.by !== "line") return [];
  const measures = [...PHASES, PYTHON_TIME].filter(({ field }) => table.lines.some((row) => Reflect.get(row, field)));
  return measures.map(({ title, field, meaning }) => timeColumn(title, field, meaning, HIDING.phase));
}

/**
 * The host's total time, where it adds anything to the main time.
 * @param {TimeTable} table
 */
function hostColumns(table) {
  if (table.by === "kernel") return [];
  const rows = rowsOf(table);
  if (table.basis === "device") {
    if (!rows.slice(0, TELLING_ROWS).some((row) => row.host_us > 0)) return [];
    return [timeColumn("Host", "host_us", "Summed host time: for a GPU op, only its launch", HIDING.host)];
  }
  if (table.by === "layer" || table.by === "line" || !rows.some((row) => row.host_us > NOTABLE_RATIO * row.self_us))
    return [];
  return [timeColumn("Total", "host_us", "Summed host time, with the ops that it ran", HIDING.host)];
}

/**
 * The time of one call. That means nothing for a layer or a scope, whose calls are of many different ops.
 * @param {TimeTable} table
 */
function perCallColumns(table) {
  const { by, basis } = table;
  if (by === "layer" || by === "line" || by === "scope" || !rowsOf(table).some((row) => row.calls > 1)) return [];
  const tooltip = `The ${basis} time of one call`;
  return [
    timeColumn("Mean", `${basis}_mean_us`, tooltip, HIDING.mean),
    timeColumn("p50", `${basis}_p50_us`, tooltip, HIDING.percentile),
    timeColumn("p95", `${basis}_p95_us`, tooltip, HIDING.percentile),
  ];
}

/** @param {TimeTable} table */
function elapsedColumns({ of_steps: ofSteps }) {
  const headerTooltip = `For how much of the ${ofSteps ? "steps' elapsed" : "elapsed"} time it was running`;
  const shareOptions = { width: 74, responsive: HIDING.stepShare, headerTooltip };
  return [
    timeColumn("Elapsed", "elapsed_us", "Time on the clock: calls that ran side by side count once", HIDING.elapsed),
    numberColumn(ofSteps ? "Of step" : "Of time", "step_share", percent, shareOptions),
  ];
}

/**
 * How much its matrix products and convolutions compute, and how fast.
 * @param {TimeTable} table
 */
function efficiencyColumns(table) {
  /**
   * @param {string} title
   * @param {"flops" | "flops_per_second" | "peak_share" | "tensor_core_share"} field
   * @param {(number: number) => string} format
   * @param {string} headerTooltip
   * @param {number} responsive One of HIDING.
   */
  function column(title, field, format, headerTooltip, responsive) {
    if (rowsOf(table).every((row) => row[field] === null)) return [];
    const width = title.length > SHORT_TITLE ? 112 : 76;
    // A share of 0 says something, so it is not shown as a dash.
    const formatter = (/** @type {Cell<AnyRow>} */ cell) => {
      const number = cell.getData()[field];
      return number === null ? el("span", { class: "muted" }, "–") : el("span", {}, format(number));
    };
    return [{ ...numberColumn(title, field, format, { width, headerTooltip, responsive }), formatter }];
  }
  const ofKernels = "Of its time in kernels that multiply matrices, the part on Tensor Cores, by the kernels' names";
  return [
    ...column("FLOPs", "flops", withPrefix, "The operations of its matrix products and convolutions", HIDING.flops),
    ...column("FLOP/s", "flops_per_second", withPrefix, "Those operations over all of its time", HIDING.rate),
    ...column("Of peak", "peak_share", percent, "That rate beside the device's best, in 16 bits", HIDING.rate),
    ...column("Tensor Cores", "tensor_core_share", percent, ofKernels, HIDING.flops),
  ];
}

/**
 * Such as "12.5 M".
 * @param {number} number
 */
function withPrefix(number) {
  const rounded = Number(number.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), PREFIXES.length - 1);
  return `${(rounded / 1000 ** power).toPrecision(3)} ${PREFIXES[power]}`.trim();
}

/**
 * @param {TimeTable} table
 * @returns {Column<AnyRow>[]}
 */
export function columnsFor(table) {
  return [
    ...nameColumns(table),
    barColumn("Share", "share", percent, {
      ...SHARE_WIDTH,
      headerTooltip: `Its part of the summed ${table.basis} time`,
    }),
    ...perStepColumns(table),
    mainTimeColumn(table),
    ...layerColumns(table),
    ...lineColumns(table),
    ...hostColumns(table),
    numberColumn("Calls", "calls", integer, { width: 72, responsive: HIDING.calls }),
    ...perCallColumns(table),
    ...elapsedColumns(table),
    ...efficiencyColumns(table),
  ];
}

// The op table itself: the choice of grouping, the filter, the rows, and the details of the selected one.
/** @import { LineDetails, LiveRun, OpRow } from "#api" */
/** @import { AnyRow, Grouping, TimeTable } from "../profile/time-table.js" */
/** @import { TableOptions } from "../widgets/table.js" */
import { el, setChildren, withCode } from "../core/dom.js";
import { chosenLine, isSameLine, NO_LINE, selectingLine } from "../core/line.js";
import * as url from "../core/url.js";
import { createLineChip, showLine } from "../profile/line-details.js";
import { rowsOf } from "../profile/time-table.js";
import { hideDetails } from "../shell/details.js";
import { searchBox, segmentedLinks } from "../widgets/controls.js";
import { createTable } from "../widgets/table.js";
import { columnsFor, GROUPINGS, nameRoomFor } from "./columns.js";
import { showAbsentOp, showGroup, showOp, showScope } from "./row-details.js";

/** @typedef {{ table: TimeTable, ops: OpRow[] }} Times The table by the chosen grouping, and the same time by op. */

const ALL_GROUPINGS = /** @type {Grouping[]} */ (Object.keys(GROUPINGS));

export const chosenGrouping = () => ALL_GROUPINGS.find((by) => by === url.get("by")) ?? "op";

/**
 * The URL parameter that names the selected row. Ops, layers and scopes are nodes, which the other views know too.
 * @param {Grouping} by
 */
const selectionParameter = (by) => (by === "type" || by === "kernel" || by === "line" ? "row" : "node");

/** @param {AnyRow} row */
function chooseRow(row) {
  const by = chosenGrouping();
  if ("file" in row && row.file !== null && row.line !== null) {
    url.set({ ...selectingLine({ file: row.file, line: row.line }), row: null });
  } else {
    url.set({ [selectionParameter(by)]: row.name, ...(by !== "op" && NO_LINE) });
  }
}

/**
 * The name of the row that an op belongs to. By kernel there is none, since an op may have many, and
 * an op's row doesn't have its line.
 * @param {OpRow} op
 * @param {Grouping} by
 */
function groupOf(op, by) {
  if (by === "kernel" || by === "line") return null;
  return by === "op" ? op.name : op[by];
}

/**
 * The rows with a text in their name, type or layer, and of ops only those below a scope and from a line. The CSV
 * has the same.
 * @param {TimeTable} table
 * @param {string} text In lower case.
 * @param {string | null} scope
 * @param {LineDetails | null} line
 * @returns {AnyRow[]}
 */
function matchingRows(table, text, scope, line) {
  /** @param {string} field */
  const hasText = (field) => field.toLowerCase().includes(text);
  if (table.by !== "op") return rowsOf(table).filter((row) => hasText(row.name));
  const ofLine = line && new Set(line.ops.filter((op) => !op.is_shared).map(({ name }) => name));
  const ops = ofLine ? table.ops.filter(({ name }) => ofLine.has(name)) : table.ops;
  const inScope = ops.filter((op) => scope === null || `${op.scope}/`.startsWith(`${scope}/`));
  return inScope.filter((op) => [op.name, op.type, op.layer].some(hasText));
}

/**
 * The row of the selected line, or the one with this name. An op that was chosen elsewhere stands for its layer or
 * scope here.
 * @param {Times} times
 * @param {string | null} name
 */
function findRow({ table, ops }, name) {
  const ofLine = table.by === "line" && table.lines.find((row) => isSameLine(row, chosenLine()));
  if (ofLine) return ofLine;
  const rows = rowsOf(table);
  const op = ops.find((other) => other.name === name);
  const groupName = op ? groupOf(op, table.by) : null;
  return rows.find((row) => row.name === name) ?? rows.find((row) => row.name === groupName);
}

/**
 * The links to each grouping. The one by kernel is offered only if there are kernels.
 * @param {TimeTable} table
 */
function groupingLinks(table) {
  const offersKernels = table.basis === "device" || table.by === "kernel";
  return ALL_GROUPINGS.filter((by) => by !== "kernel" || offersKernels).map((by) => ({
    name: by,
    title: GROUPINGS[by],
    current: by === table.by,
    href: url.here({ by, row: null, sort: null, scope: null }),
  }));
}

/**
 * The ops that a name stands for: both passes of that layer and of those in it, or else all in that scope.
 * @param {OpRow[]} ops
 * @param {string} name
 */
function opsOf(ops, name) {
  /** @param {string} path */
  const isWithin = (path) => `${path}/`.startsWith(`${name}/`);
  const ofLayer = ops.filter((op) => isWithin(op.layer));
  return ofLayer.length ? ofLayer : ops.filter((op) => isWithin(op.name) || isWithin(op.scope));
}

/**
 * Shows the details of what is selected: an op, or a layer or scope that has no row here.
 * @param {LiveRun} run
 * @param {Times} times
 * @param {string} name
 */
function showNode(run, { table, ops }, name) {
  const op = ops.find((other) => other.name === name);
  if (op) {
    showOp(run, op, table.of_steps);
    return;
  }
  const within = opsOf(ops, name);
  if (within.length) showScope(run, name, within);
  else showAbsentOp(run, name);
}

/**
 * Adds the table and its toolbar to `root`. Returns the function that draws them as the URL says.
 * @param {HTMLElement} root
 * @param {AbortSignal} lifetime
 * @param {HTMLElement} csvLink It goes at the end of the toolbar.
 * @returns {(run: LiveRun, times: Times, line: LineDetails | null) => void}
 */
export function createOpTable(root, lifetime, csvLink) {
  const groupings = segmentedLinks();
  const filter = searchBox("Filter", "filter");
  const lineChip = createLineChip();
  const remark = el("div", { class: "notice", hidden: true });
  root.append(el("div", { class: "toolbar" }, groupings.element, filter.element, lineChip.element, csvLink), remark);
  /** @type {TableOptions<AnyRow>} */
  const options = {
    key: "name",
    placeholder: "Nothing matches.",
    onChoose: chooseRow,
    settings: { responsiveLayout: false },
  };
  const fillTable = createTable(root, lifetime, options);
  /** @type {{ table: TimeTable, text: string, scope: string | null, line: unknown, rows: AnyRow[] } | null} */
  let filtered = null;

  /**
   * The matching rows. While nothing changes it is the same array, so that the table isn't filled again.
   * @param {TimeTable} table
   * @param {LineDetails | null} selected
   */
  function shownRows(table, selected) {
    const text = filter.update();
    const scope = table.by === "op" ? url.get("scope") : null;
    const line = table.by === "op" ? selected : null;
    if (filtered?.table !== table || filtered.text !== text || filtered.scope !== scope || filtered.line !== line) {
      filtered = { table, text, scope, line, rows: matchingRows(table, text, scope, line) };
    }
    return filtered.rows;
  }

  return (run, times, line) => {
    const { table, ops } = times;
    const name = url.get(selectionParameter(table.by));
    const row = findRow(times, name);
    setChildren(remark, withCode(table.remark));
    remark.hidden = !table.remark;
    const rows = shownRows(table, line);
    fillTable({
      columns: columnsFor(table),
      rows,
      nameRoom: nameRoomFor(table, rows),
      sortBy: "-share",
      selected: row?.name ?? null,
    });
    lineChip.update(table.by === "op");
    groupings.show(groupingLinks(table));
    const node = url.get("node");
    if (node !== null && (table.by === "op" || (["line", "layer"].includes(table.by) && !row))) {
      showNode(run, times, node);
    } else if (chosenLine() && name === null) {
      if (line) showLine(run, line);
    } else if (row) {
      const itsOps = ops.filter((op) => groupOf(op, table.by) === row.name);
      showGroup(run, table, row, itsOps);
    } else {
      hideDetails();
    }
  };
}

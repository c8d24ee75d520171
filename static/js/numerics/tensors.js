// The table of every recorded tensor of one step, in the order that they were computed.
/** @import { RecordedTensor, TensorsOfStep } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { CreatePane } from "../widgets/controls.js" */
/** @import { Column, ColumnOptions } from "../widgets/table.js" */
/** @import { RecordingNames } from "./parts.js" */
import { get, whenChanged } from "../core/api.js";
import { el, keepPath, setChildren } from "../core/dom.js";
import { count, integer, shape, value } from "../core/format.js";
import * as url from "../core/url.js";
import { onKeys } from "../shell/keys.js";
import { createTable, numberColumn, textColumn } from "../widgets/table.js";
import { chosenFilters, createFilters, createStepPicker, numberInUrl } from "./filters.js";
import { drawBadValues, tensorHref, tensorName } from "./parts.js";

/** @typedef {RecordedTensor & { name: string, dtypeAndShape: string, onPath: boolean, isOrigin: boolean }} TableRow */
/** @typedef {{ names: RecordingNames, version: string | undefined, selectedRow: number | null }} ShownRecording */

const NEXT_HIT_HELP =
  "The next tensor that passes the filter, or with none that has Inf or NaN, in any step (N; with Shift, the previous)";

/**
 * A column of numbers that shows 0 as a number, and nothing for a statistic that was not recorded.
 * @param {string} title
 * @param {string} field
 * @param {ColumnOptions} options
 * @returns {Column<TableRow>}
 */
const valueColumn = (title, field, options) => ({
  ...numberColumn(title, field, value, { width: 88, ...options }),
  formatter: (cell) => el("div", {}, value(cell.getValue())),
});

/**
 * @param {string} name
 * @param {TableRow} row
 */
function drawName(name, row) {
  const originChip = row.isOrigin && el("span", { class: "chip bad" }, "origin");
  return el("div", { class: row.onPath ? "with-swatch on-path" : "with-swatch" }, keepPath(name), originChip);
}

/** @type {(text: string, row: TableRow) => HTMLElement} */
const drawHealth = (_, row) => drawBadValues(row) ?? el("span", { class: "muted" }, "finite");

/** @type {Column<TableRow>[]} Where there is no room, those with the highest `responsive` are hidden first. */
const SORTABLE_COLUMNS = [
  valueColumn("#", "row", { width: 62, responsive: 5 }),
  textColumn("Tensor", "name", { minWidth: 230, widthGrow: 4 }, drawName),
  textColumn("Type", "type", { width: 130, responsive: 2 }),
  textColumn("Shape", "dtypeAndShape", { width: 150, responsive: 3 }),
  valueColumn("Min", "min", { responsive: 1 }),
  valueColumn("Max", "max", { responsive: 1 }),
  valueColumn("Mean", "mean", { responsive: 4 }),
  textColumn("Health", "state", { width: 140 }, drawHealth),
];
const COLUMNS = SORTABLE_COLUMNS.map((column) => ({ ...column, headerSort: false }));

/**
 * @param {TensorsOfStep} answer
 * @returns {TableRow[]}
 */
function tableRows(answer) {
  const path = new Set(answer.path);
  return answer.rows.map((tensor) => ({
    ...tensor,
    name: tensorName(tensor),
    dtypeAndShape: `${tensor.dtype} ${shape(tensor.shape)}`,
    onPath: path.has(tensor.row),
    isOrigin: tensor.row === answer.path[0],
  }));
}

/**
 * The line below the table, such as "12 tensors in this step, 96 in all, in the order that they were computed…".
 * @param {TensorsOfStep} answer
 */
function describeList({ rows, first, in_turn: inStep, matches, turns: steps }) {
  const part = rows.length < inStep ? `${integer(first + 1)} to ${integer(first + rows.length)} of ` : "";
  const inAll = steps.length > 1 ? ` in this step, ${integer(matches)} in all` : "";
  const listed = `${part}${count(inStep, "tensor")}${inAll}`;
  return `${listed}, in the order that they were computed. Min, max and mean are of the finite values.`;
}

/**
 * The button and the key that select the next tensor which passes the filter.
 * @param {AbortSignal} lifetime
 * @param {() => GetParameters<"numerics/next">} startingPoint The recording, and the row or step to go on from.
 */
function createNextHit(lifetime, startingPoint) {
  const status = el("span", { role: "status" });
  /** The address that the status is about. */
  let statusAt = "";

  /**
   * @param {{ back: boolean, pressedAt: number }} press The time makes each press a new request.
   * @param {AbortSignal} signal
   */
  async function goToHit({ back }, signal) {
    const { tensor } = await get("numerics/next", { ...startingPoint(), ...chosenFilters(), back }, signal);
    status.textContent = tensor ? "" : `There is no ${back ? "earlier" : "later"} hit.`;
    statusAt = location.href;
    if (tensor) url.go(tensorHref(tensor));
  }
  const load = whenChanged(lifetime, goToHit);

  /** @param {MouseEvent | KeyboardEvent} event */
  const onPress = (event) => load({ back: event.shiftKey, pressedAt: performance.now() });
  onKeys({ n: onPress }, lifetime);
  return {
    button: el("button", { class: "push", title: NEXT_HIT_HELP, onclick: onPress }, "Next hit"),
    status,
    update() {
      if (location.href !== statusAt) status.textContent = "";
    },
  };
}

/** @type {CreatePane<ShownRecording>} */
export function createTensors(root, lifetime) {
  /** @type {RecordingNames | null} */
  let names = null;
  /** @type {number | null} */
  let selectedRow = null;
  /** @type {number | null} The row around which the listed ones were fetched, if a selection has decided that. */
  let middleRow = null;
  /** @type {TensorsOfStep | null} */
  let answer = null;
  /** @type {TableRow[]} */
  let rows = [];

  const stepPicker = createStepPicker();
  const filters = createFilters();
  const nextHit = createNextHit(lifetime, () => ({ ...names, row: selectedRow, turn: answer?.turn }));
  const description = el("span", { class: "muted" });
  root.append(
    el("div", { class: "toolbar tensor-tools" }, stepPicker.element, filters.elements, nextHit.button),
    filters.warnings,
  );
  const fillTable = createTable(root, lifetime, {
    key: "row",
    placeholder: "No tensor of this step passes the filter.",
    onChoose: (/** @type {TableRow} */ row) => url.go(tensorHref(row)),
  });
  root.append(el("div", { class: "hint" }, description, nextHit.status));

  /** Without a selection the origin is highlighted, so that the table scrolls to it. */
  function draw() {
    const originRow = rows.find((row) => row.isOrigin)?.row ?? null;
    fillTable({ columns: COLUMNS, rows, sortBy: null, selected: selectedRow ?? originRow });
  }

  /**
   * @param {GetParameters<"numerics/tensors">} wanted
   * @param {AbortSignal} signal
   */
  async function loadTensors(wanted, signal) {
    answer = await get("numerics/tensors", wanted, signal);
    rows = tableRows(answer);
    stepPicker.update(answer);
    filters.offerTypes(answer.types, wanted.type ?? "");
    setChildren(description, describeList(answer));
    draw();
  }
  const load = whenChanged(lifetime, loadTensors);

  /** Which step to list. Rows are fetched again only for a selection outside those that are there. */
  function wantedStep() {
    if (!rows.some(({ row }) => row === selectedRow)) middleRow = selectedRow;
    const staysInStep = middleRow === null && selectedRow !== null;
    return { row: middleRow, turn: numberInUrl("turn") ?? (staysInStep ? answer?.turn : null) };
  }

  return (shown) => {
    names = shown.names;
    selectedRow = shown.selectedRow;
    filters.update();
    nextHit.update();
    load({ ...names, ...chosenFilters(), ...wantedStep() }, shown.version);
    if (answer) draw();
  };
}

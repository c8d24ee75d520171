// A sortable table of any length, on Tabulator, and its kinds of column. Its sort order lives in the URL.
/** @import { CellComponent, ColumnDefinition, Options, RowComponent } from "tabulator-tables" */
/** @import { Child } from "../core/dom.js" */
/** @import { FittedColumn, NameRoom } from "./column-fit.js" */
import { TabulatorFull } from "../../vendor/tabulator/tabulator_esm.min.js";
import { el, keepPath, keepStart, swatch } from "../core/dom.js";
import { naturalOrder } from "../core/format.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { onKeys } from "../shell/keys.js";
import { columnsToHide } from "./column-fit.js";

/**
 * @template Row
 * @typedef {Omit<CellComponent, "getData"> & { getData(): Row }} Cell
 */
/** @typedef {Partial<Omit<ColumnDefinition, "formatter">>} ColumnOptions Tabulator's, such as `width`. */
/**
 * A column of a table of `Row`s. Declare a list of them as `Column<OpRow>[]`, and their callbacks know the row's type.
 * @template Row
 * @typedef {ColumnOptions & { title: string, field: string, formatter: (cell: Cell<Row>) => Element }} Column
 */
/** @typedef {string | number | null} RowKey */
/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {string} key The field that identifies a row.
 * @property {(row: Row) => void} onChoose Gets the row that was clicked or stepped to.
 * @property {string} placeholder What an empty table says.
 * @property {Options} [settings] Tabulator's, where ours don't suit.
 * @property {(row: Row) => boolean} [selectable] The arrows only rest on a row that is not, and Enter chooses it.
 */
/**
 * @template Row
 * @typedef {object} TableContent
 * @property {readonly Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {string | null} sortBy The order unless the URL has one: a field, with `-` in front for descending.
 *   Null if the rows have an order of their own.
 * @property {RowKey} selected
 * @property {NameRoom} [nameRoom] Hides columns to make room for the names. It needs `responsiveLayout` turned off.
 */

/**
 * A cell's formatter. Tabulator would treat a string as HTML, so every cell gets an element.
 * @template Value, Row
 * @param {(value: Value, row: Row) => Child} draw
 * @returns {(cell: Cell<Row>) => Element}
 */
export const formatter = (draw) => (cell) => el("div", {}, draw(cell.getValue(), cell.getData()));

/**
 * @template Row
 * @param {string} title
 * @param {string} field
 * @param {ColumnOptions} [options]
 * @param {(text: string, row: Row) => Child} [draw]
 * @returns {Column<Row>}
 */
export function textColumn(title, field, options = {}, draw = (text) => text) {
  /** @type {typeof draw} */
  const clipped = (text, row) =>
    el("div", { title: text, style: "overflow:hidden;text-overflow:ellipsis" }, draw(text, row));
  return { title, field, sorter: (a, b) => naturalOrder(a ?? "", b ?? ""), formatter: formatter(clipped), ...options };
}

/**
 * A wide column of names. Where there is no room, a path keeps its end and any other name its start.
 * @template Row
 * @param {string} title
 * @param {string} field
 * @param {(row: Row) => boolean} [isOp] Whether a row's name is an op's, which gets that op's colour.
 * @param {(row: Row) => Child} [after] What follows the name.
 * @returns {Column<Row>}
 */
export function nameColumn(title, field, isOp = () => false, after = () => null) {
  /** @type {(name: string, row: Row) => Child} */
  const draw = (name, row) => {
    const text = name.includes("/") ? keepPath(name) : keepStart(name);
    return el("div", { class: "with-swatch" }, isOp(row) && swatch(opColour(name)), text, after(row));
  };
  return { ...textColumn(title, field, { minWidth: 300, widthGrow: 4 }), formatter: formatter(draw) };
}

/**
 * A column of numbers, with a dash for 0 or none.
 * @param {string} title
 * @param {string} field
 * @param {(number: number) => Child} format
 * @param {ColumnOptions} [options]
 * @returns {Column<unknown>}
 */
export function numberColumn(title, field, format, options = {}) {
  /** @param {number | null} number */
  const draw = (number) => (number ? format(number) : el("span", { class: "muted" }, "–"));
  return {
    title,
    field,
    width: 92,
    sorter: (a, b) => (a ?? -1) - (b ?? -1),
    hozAlign: "right",
    headerHozAlign: "right",
    headerSortStartingDir: "desc",
    formatter: formatter(draw),
    ...options,
  };
}

/**
 * A column of numbers, each with a bar as long as the row's `share`, from 0 to 1.
 * @param {string} title
 * @param {string} field
 * @param {(number: number) => Child} format
 * @param {ColumnOptions} [options]
 * @returns {Column<{ share: number }>}
 */
export function barColumn(title, field, format, options = {}) {
  /** @type {(number: number | null, row: { share: number }) => Child} */
  const draw = (number, { share }) =>
    el("div", { class: "bar" }, el("i", { style: `--share:${100 * share}%` }), el("span", {}, format(number ?? 0)));
  return { ...numberColumn(title, field, format, { width: 140, ...options }), formatter: formatter(draw) };
}

/**
 * Keeps a table's sort order and the URL's parameter `sort` alike.
 * @param {TabulatorFull} table
 */
function createSorting(table) {
  /** @type {string | null} Such as "-share". */
  let shownOrder = null;
  let isOurOwnChange = false;

  table.on("dataSorted", ([sorter]) => {
    if (!sorter || isOurOwnChange) return;
    const order = sorter.dir === "desc" ? `-${sorter.field}` : sorter.field;
    if (order === shownOrder) return;
    shownOrder = order;
    url.adjust({ sort: order });
  });

  /** @param {string} order */
  const fieldOf = (order) => order.replace(/^-/, "");

  return {
    /**
     * Makes changes to the table, and does not take the sorting that they cause for a click on a header.
     * @param {() => void} change
     */
    quietly(change) {
      isOurOwnChange = true;
      change();
      isOurOwnChange = false;
    },
    /** Notes that the table has lost its order, as it does with new columns. */
    forget() {
      shownOrder = null;
    },
    /**
     * Sorts as the URL says, or by `fallback` if it names none of the columns.
     * @param {readonly { field: string }[]} columns
     * @param {string} fallback
     */
    apply(columns, fallback) {
      const asked = url.get("sort");
      const order = asked !== null && columns.some(({ field }) => field === fieldOf(asked)) ? asked : fallback;
      if (order !== shownOrder) table.setSort(fieldOf(order), order.startsWith("-") ? "desc" : "asc");
      shownOrder = order;
    },
  };
}

/**
 * Highlights the selected row, and lets the mouse, the arrows and Enter choose another.
 * @template Row
 * @param {TabulatorFull} table
 * @param {HTMLElement} element
 * @param {AbortSignal} lifetime
 * @param {TableOptions<Row>} options
 */
function createCursor(table, element, lifetime, { onChoose, selectable = () => true }) {
  /** @type {RowKey} The row that the view last said is selected. */
  let selected = null;
  /** @type {RowKey} The row that the arrows have stopped on without choosing it. */
  let resting = null;
  /** @type {RowKey} */
  let highlighted = null;

  /** @param {RowKey} key */
  const findRow = (key) => table.getRows("active").find((row) => row.getIndex() === key);
  /** @param {RowComponent} row */
  const dataOf = (row) => /** @type {Row} */ (row.getData());

  /** @param {RowKey} key */
  async function highlight(key) {
    findRow(highlighted)?.getElement().classList.remove("chosen");
    highlighted = key;
    const row = findRow(key);
    if (!row) return;
    row.getElement().classList.add("chosen");
    // Tabulator refuses to scroll to a row that has gone meanwhile, which does no harm.
    if (!table.getRows("visible").includes(row)) await table.scrollToRow(row, "center", true).catch(() => {});
  }

  /** @param {RowComponent} row */
  function choose(row) {
    if (resting !== null) highlight(selectable(dataOf(row)) ? row.getIndex() : null);
    resting = null;
    onChoose(dataOf(row));
  }

  /** @param {(row: RowComponent) => RowComponent | false} neighbourOf */
  function step(neighbourOf) {
    const current = findRow(highlighted);
    const next = current ? neighbourOf(current) : table.getRows("active").at(0);
    if (!next) return;
    if (selectable(dataOf(next))) {
      choose(next);
      return;
    }
    const body = /** @type {HTMLElement} */ (element.querySelector(".tabulator-tableholder"));
    body.focus({ preventScroll: true }); // So that Enter comes here.
    resting = next.getIndex();
    highlight(resting);
  }

  table.on("rowClick", (_, row) => choose(row));
  element.addEventListener("keydown", ({ key, target }) => {
    if (key !== "Enter") return;
    const restingRow = findRow(resting);
    if (target instanceof HTMLElement && target.matches(".tabulator-col")) target.click();
    else if (restingRow) onChoose(dataOf(restingRow));
  });
  // The arrows' resting place is a kind of focus, and ends with it.
  element.addEventListener("focusout", () => {
    if (resting === null) return;
    findRow(resting)?.getElement().classList.remove("chosen");
    findRow(selected)?.getElement().classList.add("chosen");
    highlighted = selected;
    resting = null;
  });
  const down = () => step((row) => row.getNextRow());
  const up = () => step((row) => row.getPrevRow());
  onKeys({ ArrowDown: down, ArrowUp: up }, lifetime);

  return {
    /** @param {RowComponent} row */
    isHighlighted: (row) => row.getIndex() === highlighted,
    /**
     * @param {RowKey} key The row that the view says is selected.
     * @param {boolean} isRedrawn Whether the table was laid out anew, and must scroll to the row again.
     */
    async update(key, isRedrawn) {
      if (key !== selected) resting = null;
      selected = key;
      const wanted = resting ?? selected;
      if (wanted !== highlighted || isRedrawn) await highlight(wanted);
    },
  };
}

/**
 * Shows just the columns that there is room for, now and whenever the table's width changes.
 * @param {TabulatorFull} table
 * @param {HTMLElement} element
 * @param {AbortSignal} lifetime
 */
function createFitting(table, element, lifetime) {
  /** @type {((width: number) => string[]) | null} */
  let toHide = null;

  function fit() {
    if (!toHide || lifetime.aborted) return;
    const hidden = toHide(element.querySelector(".tabulator-tableholder")?.clientWidth ?? 0);
    const wrong = table.getColumns().filter((column) => column.isVisible() === hidden.includes(column.getField()));
    for (const column of wrong) column.toggle();
    if (wrong.length) table.redraw();
  }
  const observer = new ResizeObserver(fit);
  observer.observe(element);
  lifetime.addEventListener("abort", () => observer.disconnect());

  /** @type {(columns: readonly FittedColumn[], nameRoom: NameRoom) => void} */
  return (columns, nameRoom) => {
    toHide = (width) => columnsToHide(columns, nameRoom, width);
    fit();
  };
}

/**
 * Adds a table to `parent`. Returns the function that fills it, which is cheap to call again with the same rows.
 * @template Row
 * @param {HTMLElement} parent
 * @param {AbortSignal} lifetime
 * @param {TableOptions<Row>} options
 * @returns {(content: TableContent<Row>) => Promise<void>}
 */
export function createTable(parent, lifetime, options) {
  const element = parent.appendChild(el("div", { class: "table" }));
  const table = new TabulatorFull(element, {
    index: options.key,
    height: "100%",
    layout: "fitColumns",
    responsiveLayout: "hide",
    columnDefaults: { responsive: 0 },
    placeholder: options.placeholder,
    keybindings: false,
    selectableRows: false,
    columns: [],
    ...options.settings,
    rowFormatter(row) {
      row.getElement().classList.toggle("chosen", cursor.isHighlighted(row));
    },
  });
  const sorting = createSorting(table);
  const cursor = createCursor(table, element, lifetime, options);
  const fitColumns = createFitting(table, element, lifetime);
  /** @type {string | null} */
  let shownColumns = null;
  /** @type {Row[] | null} */
  let shownRows = null;

  /** @param {readonly Column<Row>[]} columns */
  function replaceColumns(columns) {
    table.clearData();
    table.setColumns(/** @type {ColumnDefinition[]} */ (/** @type {unknown} */ (columns)));
    for (const header of element.querySelectorAll(".tabulator-col")) header.setAttribute("tabindex", "0");
    sorting.forget();
  }

  /** @param {TableContent<Row>} content */
  async function fill({ columns, rows, sortBy, selected, nameRoom }) {
    if (lifetime.aborted) return;
    const columnNames = columns.map((column) => [column.field, column.title, column.minWidth, column.width]).join();
    const hasNewColumns = columnNames !== shownColumns;
    const hasNewRows = rows !== shownRows;
    shownColumns = columnNames;
    shownRows = rows;
    sorting.quietly(() => {
      if (hasNewColumns) replaceColumns(columns);
      if (sortBy !== null) sorting.apply(columns, sortBy);
    });
    // This is not done quietly, since a header may be clicked while the rows are being replaced.
    if (hasNewRows || hasNewColumns) await table.replaceData(/** @type {object[]} */ (rows));
    if (nameRoom) fitColumns(columns, nameRoom);
    await cursor.update(selected, hasNewColumns);
  }

  /** @type {Promise<void>} Tabulator works in the background, so each change waits for the one before. */
  let lastChange = new Promise((resolve) => table.on("tableBuilt", resolve));
  lifetime.addEventListener("abort", () => lastChange.then(() => table.destroy()));
  return (content) => {
    lastChange = lastChange.then(() => fill(content));
    return lastChange;
  };
}

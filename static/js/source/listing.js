// One file's recorded lines, with what each costs in the margin and its findings below it.
//
// Every line is in the page, so that the browser can search and copy them. They are in blocks, of which it lays out
// only those on screen.
/** @import { LineCosts, RunFinding, SourceCosts, SourceText, TextLine } from "#api" */
/** @import { Measure } from "../profile/line-costs.js" */
import { el, setChildren, withCode } from "../core/dom.js";
import { count } from "../core/format.js";
import { selectingLine, shortPlace } from "../core/line.js";
import * as url from "../core/url.js";
import { OP_TIME, PEAK_MEMORY, PHASES, PYTHON_TIME } from "../profile/line-costs.js";

/** @typedef {{ costs: SourceCosts, text: SourceText, findings: RunFinding[] }} Content The findings are the file's. */
/** @typedef {{ measure: Measure, largest: number, kind: "sum" | "phase" | "" }} Column */

const ROWS_IN_BLOCK = 100;
const SIGNS = { error: "!", warning: "⚠", info: "•" };

/**
 * The measures that any line of a file has. The style sheet shows the phases, or where there is no room their sum.
 * All bars of time have one scale, and it is the same in every file.
 * @param {LineCosts[]} lines Those of all files.
 * @param {string} file
 * @returns {Column[]}
 */
function columnsFor(lines, file) {
  /** @param {Measure[]} measures */
  const largestOf = (...measures) =>
    lines.reduce((largest, line) => Math.max(largest, ...measures.map(({ field }) => line[field])), 0);
  const longestUs = largestOf(OP_TIME, PYTHON_TIME);
  /** @type {Column[]} */
  const columns = [
    { measure: OP_TIME, largest: longestUs, kind: "sum" },
    ...PHASES.map((measure) => /** @type {Column} */ ({ measure, largest: longestUs, kind: "phase" })),
    { measure: PYTHON_TIME, largest: longestUs, kind: "" },
    { measure: PEAK_MEMORY, largest: largestOf(PEAK_MEMORY), kind: "" },
  ];
  return columns.filter(({ measure }) => lines.some((line) => line.file === file && line[measure.field] > 0));
}

/**
 * @param {Column} column
 * @param {LineCosts} line
 */
function drawCost({ measure: { field, colour, format }, largest, kind }, line) {
  const value = line[field];
  const style = value > 0 && `--colour:${colour};--share:${(100 * value) / largest}%`;
  return el("span", { class: `cost ${kind}`, "data-field": field, style }, value > 0 && format(value));
}

/** @param {Column[]} columns */
function drawHeading(columns) {
  const titles = columns.map(({ measure, kind }) =>
    el("span", { class: `cost ${kind}`, title: measure.meaning }, measure.title),
  );
  return el("span", { class: "margin" }, titles, el("span", { class: "number" }, "Line"));
}

/** @param {TextLine["pieces"]} pieces */
const drawPieces = (pieces) =>
  pieces.map(([kind, text]) => (kind === "plain" ? text : el("span", { class: kind }, text)));

/** @param {RunFinding} finding */
function drawFinding({ id, severity, title, message, advice, line }) {
  const attributes = { class: "line finding-mark", "data-line": line, "data-severity": severity, "data-id": id };
  const text = el("p", {}, el("b", {}, `${SIGNS[severity]} ${title}`), ` ${message}`, el("br"), withCode(advice));
  return el("div", attributes, el("span", { class: "margin" }), text);
}

/** @param {number} missing */
const drawGap = (missing) =>
  el("div", { class: "line gap" }, el("span", { class: "margin" }), `${count(missing, "line")} not recorded`);

/**
 * The text of each line by its number. A finding may have brought lines that the run has no other record of.
 * @param {Content} content
 */
function piecesByLine({ text, findings }) {
  /** @type {Map<number, TextLine["pieces"]>} */
  const pieces = new Map();
  for (const [number, code] of findings.flatMap(({ source }) => source)) pieces.set(number, [["plain", code]]);
  for (const line of text.lines) pieces.set(line.number, line.pieces);
  return pieces;
}

/** @param {HTMLElement[]} rows */
function inBlocks(rows) {
  const blocks = [];
  for (let first = 0; first < rows.length; first += ROWS_IN_BLOCK) {
    const own = rows.slice(first, first + ROWS_IN_BLOCK);
    blocks.push(el("div", { class: "block", style: `--rows:${own.length}` }, own));
  }
  return blocks;
}

export function createListing() {
  const element = el("div", { class: "listing", tabindex: 0, role: "region", "aria-label": "Code", onclick });
  /** @type {Content | null} */
  let drawn = null;
  /** @type {Map<number, HTMLElement>} By line. */
  let rows = new Map();
  /** @type {number[]} The lines that have a cost or a finding, in their order. */
  let notable = [];
  /** @type {number | null} The line that has been brought into view. That is done only once. */
  let revealed = null;

  /** @param {MouseEvent} event */
  function onclick({ target }) {
    const row = target instanceof Element ? target.closest("[data-line]") : null;
    const isSelectingText = getSelection()?.isCollapsed === false;
    if (!row || !drawn || isSelectingText) return;
    url.set(selectingLine({ file: drawn.text.file, line: Number(row.getAttribute("data-line")) }));
  }

  /** @param {Content} content */
  function drawRows(content) {
    const { file } = content.text;
    const columns = columnsFor(content.costs.lines, file);
    const costs = new Map(content.costs.lines.filter((line) => line.file === file).map((line) => [line.line, line]));
    const findings = Map.groupBy(content.findings, ({ line }) => line ?? 0);
    const pieces = piecesByLine(content);
    /** @type {(numbers: number[]) => number[]} */
    const inOrder = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
    notable = inOrder([...costs.keys(), ...findings.keys()]);
    rows = new Map();

    const all = [];
    let last = 0;
    let longest = 0;
    for (const number of inOrder([...notable, ...pieces.keys()])) {
      if (number > last + 1 && pieces.size > 0) all.push(drawGap(number - last - 1));
      last = number;
      const [cost, code] = [costs.get(number), pieces.get(number)];
      const cells = cost && columns.map((column) => drawCost(column, cost));
      const margin = el("span", { class: "margin" }, cells, el("span", { class: "number" }, number));
      const body = code
        ? el("code", {}, drawPieces(code))
        : el("span", { class: "untold" }, shortPlace({ file, line: number }), cost?.function && ` in ${cost.function}`);
      longest = Math.max(longest, body.textContent.length);
      const row = el("div", { class: "line", "data-line": number }, margin, body);
      rows.set(number, row);
      all.push(row, ...(findings.get(number) ?? []).map(drawFinding));
    }

    /** @param {Column["kind"]} kind */
    const countWithout = (kind) => columns.filter((column) => column.kind !== kind).length;
    const [wide, narrow] = [countWithout("sum"), countWithout("phase")];
    const style = `--wide-columns:${wide};--narrow-columns:${narrow};--longest:${longest}`;
    const about = pieces.size > 0 && " · as recorded, with some strings and comments masked";
    const heading = el(
      "div",
      { class: "line heading" },
      drawHeading(columns),
      el("span", { class: "path" }, file, about),
    );
    const { scrollTop, scrollLeft } = element;
    setChildren(element, el("div", { class: "sheet", style }, heading, inBlocks(all)));
    element.scrollTo(scrollLeft, scrollTop);
  }

  /**
   * Scrolls a line to the middle.
   * @param {number | undefined} number
   * @param {boolean} always Whether to do so even if it is on screen.
   */
  function reveal(number, always) {
    const row = rows.get(number ?? 0);
    if (!row) return;
    const { top, height } = row.getBoundingClientRect();
    const offset = top - element.getBoundingClientRect().top;
    const isOnScreen = offset > height && offset + 2 * height < element.clientHeight;
    if (always || !isOnScreen) element.scrollTop += offset - element.clientHeight / 2;
  }

  /**
   * @param {Content} content
   * @param {number | null} selected
   * @param {number | undefined} opening The line to show first if none is selected.
   */
  function draw(content, selected, opening) {
    const isAnotherFile = drawn?.text.file !== content.text.file;
    const areSameFindings = JSON.stringify(drawn?.findings) === JSON.stringify(content.findings);
    if (drawn?.costs !== content.costs || drawn.text !== content.text || !areSameFindings) drawRows(content);
    drawn = content;
    element.querySelector("[aria-current]")?.removeAttribute("aria-current");
    rows.get(selected ?? 0)?.setAttribute("aria-current", "true");
    if (isAnotherFile) element.scrollTo(0, 0);
    if (isAnotherFile || selected !== revealed)
      reveal(selected ?? (isAnotherFile ? opening : undefined), isAnotherFile);
    revealed = selected;
  }

  /**
   * The next line that has a cost or a finding, downwards or upwards from a line or from the file's end.
   * @param {number | null} from
   * @param {boolean} downwards
   */
  function notableNextTo(from, downwards) {
    if (downwards) return notable.find((number) => number > (from ?? 0));
    return notable.findLast((number) => number < (from ?? Infinity));
  }

  return { element, draw, notableNextTo };
}

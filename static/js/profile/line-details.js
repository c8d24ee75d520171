// The selected line of the user's code in any view: loads what it costs, and fills the details panel with it.
/** @import { LineDetails, LineOp, LiveRun } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { Child } from "../core/dom.js" */
/** @import { Changes } from "../core/url.js" */
/** @import { Measure } from "./line-costs.js" */
import { get, whenChanged } from "../core/api.js";
import { colourKey, el, swatch, wholePath } from "../core/dom.js";
import { count, integer, microseconds, percent } from "../core/format.js";
import { chosenLine, isSameLine, NO_LINE, selectingLine, shortPlace } from "../core/line.js";
import { opColour } from "../core/theme.js";
import * as url from "../core/url.js";
import { facts, ranking, section, showDetails } from "../shell/details.js";
import { pageAt, tabOf } from "../shell/pages.js";
import { lineBox } from "../widgets/source.js";
import { OP_TIME, PEAK_MEMORY, PHASES, PYTHON_TIME } from "./line-costs.js";

/** @typedef {Omit<GetParameters<"source/line">, "file" | "line">} LineScope The profile and the part of it. */

const LISTED_OPS = 8;

/**
 * Follows the line in the URL.
 * @param {AbortSignal} lifetime
 * @param {() => void} onLoad Is called when a line's details have arrived.
 */
export function createLineChoice(lifetime, onLoad) {
  /** @type {LineDetails | null} */
  let loaded = null;

  /**
   * @param {GetParameters<"source/line"> | null} wanted
   * @param {AbortSignal} signal
   */
  async function loadDetails(wanted, signal) {
    if (!wanted) return;
    loaded = await get("source/line", wanted, signal);
    onLoad();
  }
  const load = whenChanged(lifetime, loadDetails);

  return {
    /**
     * @param {LineScope} scope
     * @param {unknown} revision
     */
    update(scope, revision) {
      const line = chosenLine();
      load(line && { ...scope, ...line }, revision);
    },
    /** The selected line's details, unless none is selected or they are still on their way. */
    details: () => (isSameLine(loaded, chosenLine()) ? loaded : null),
  };
}

/** A button for a view's toolbar, which says that only the selected line's ops are listed, and ends that. */
export function createLineChip() {
  const element = el("button", { hidden: true, title: "Show those of all lines", onclick: () => url.set(NO_LINE) });
  return {
    element,
    /** @param {boolean} isFiltering Whether the view would narrow its rows to a line. */
    update(isFiltering) {
      const line = isFiltering ? chosenLine() : null;
      element.hidden = !line;
      if (line) element.textContent = `Only ${shortPlace(line)} ✕`;
    },
  };
}

/**
 * Links to the line in the other views that have something of it.
 * @param {LiveRun} run
 * @param {LineDetails} details
 */
function drawViewLinks(run, details) {
  const hasRun = details.ops.some((op) => op.calls > 0);
  const hasAllocated = details.ops.some((op) => op.allocated_bytes > 0);
  /** @type {[path: string, hasIt: boolean, changes: Changes][]} */
  const views = [
    ["source", true, {}],
    ["ops", hasRun, { by: details.ops.some((op) => op.is_shared) ? "line" : "op" }],
    ["timeline", hasRun, {}],
    ["graph", details.ops.length > 0 && run.graphs.length > 0, {}],
    ["memory", hasAllocated, { tab: details.peak_bytes > 0 ? null : "ops" }],
    ["run", details.python_us > 0 && run.journals.length > 0, { threads: "all" }],
  ];
  const links = views
    .filter(([path, hasIt]) => hasIt && path !== url.view())
    .map(([path, , changes]) => {
      const href = url.link(path, { ...selectingLine(details), ...changes });
      return el("a", { class: "button", href }, tabOf(pageAt(path)).textContent);
    });
  return el("div", { class: "row", style: "margin:6px 0 10px" }, links);
}

/** @param {LineDetails} details */
function drawCosts(details) {
  /** @param {Measure} measure */
  function costFact({ field, title, meaning, colour, format }, isPart = false) {
    if (details[field] === 0) return null;
    const share = !isPart && el("span", { class: "muted" }, ` (${percent(details[field] / details.total[field])})`);
    return [colourKey(colour, title, meaning), [format(details[field]), share]];
  }
  const { step_count: steps, per_step_us: perStepUs, python_us: pythonUs } = details;
  const aStep = [
    perStepUs > 0 && `${microseconds(perStepUs)} of ops`,
    pythonUs > 0 && `${microseconds(pythonUs / steps)} of Python`,
  ];
  const list = facts([
    costFact(OP_TIME),
    ...PHASES.map((phase) => costFact(phase, true)),
    costFact(PYTHON_TIME),
    costFact(PEAK_MEMORY),
    steps > 1 && ["In a step", aStep.filter(Boolean).join(", ")],
  ]);
  if (!list.children.length) return el("p", { class: "muted" }, "No time or memory was recorded at this line.");
  return steps > 1 ? section(`Summed over ${count(steps, "step")}`, list) : list;
}

/**
 * Its ops with the most of something, each with a link that selects it.
 * @param {string} title
 * @param {LineOp[]} ops
 * @param {"total_us" | "peak_bytes"} field
 * @param {(op: LineOp) => string} hrefOf
 */
function drawOps(title, ops, field, hrefOf) {
  const { format } = field === "total_us" ? OP_TIME : PEAK_MEMORY;
  const ranked = ops.filter((op) => op[field] > 0).sort((a, b) => b[field] - a[field]);
  if (!ranked.length) return null;
  const rows = ranked.slice(0, LISTED_OPS).map((op) => {
    const link = el("a", { class: "with-swatch", href: hrefOf(op) }, swatch(opColour(op.name)), wholePath(op.name));
    return [link, format(op[field])];
  });
  const unlisted = ranked.length - rows.length;
  return section(title, ranking(rows), unlisted > 0 && el("p", { class: "muted" }, `And ${integer(unlisted)} more.`));
}

/**
 * The address that selects an op: in this view if it shows ops, else in the one at `path`.
 * @param {string} path
 * @param {LineOp} op
 */
function opHref(path, { name: node, is_shared: isShared }) {
  const { showsOp } = pageAt(url.view());
  return showsOp && !isShared
    ? url.here({ node, ...showsOp })
    : url.link(path, { node, ...(isShared && NO_LINE), ...pageAt(path).showsOp });
}

/**
 * @param {LiveRun} run
 * @param {LineDetails} details
 * @param {...Child} more What the view has to say of the line. It comes before the lists of ops.
 */
export function showLine(run, details, ...more) {
  const { ops } = details;
  const about = [
    !details.function.startsWith("<module") && details.function && `In ${details.function}`,
    ops.length > 0 && count(ops.length, "op"),
  ];
  showDetails(
    { title: shortPlace(details), subtitle: about.filter(Boolean).join(" · "), clears: lineClearing() },
    drawViewLinks(run, details),
    url.view() !== "source" && lineBox(details, run.name),
    drawCosts(details),
    more,
    drawOps("Its slowest ops, summed", ops, "total_us", (op) => opHref("ops", op)),
    drawOps("Its ops at the peak", ops, "peak_bytes", (op) => opHref("memory", op)),
  );
}

/** The Source page stays in its file when the line is no longer selected. */
const lineClearing = () => (url.view() === "source" ? ["line"] : ["file", "line"]);

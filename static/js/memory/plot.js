// The chart of an allocator's use over time, stacked by layer, with the steps, the shown moment and the limit.
/** @import * as Plotly from "plotly.js" */
/** @import { ProfileStep } from "#api" */
/** @import { ProfileNames } from "../profile/choice.js" */
/** @import { PlotLayout, Trace, Zoom } from "../widgets/plot.js" */
/** @import { Bands } from "./bands.js" */
/** @import { Units } from "./plot-traces.js" */
import { get, whenChanged } from "../core/api.js";
import { el } from "../core/dom.js";
import { bytes, byteUnit, timeUnit } from "../core/format.js";
import { colour } from "../core/theme.js";
import * as url from "../core/url.js";
import { createPlot, plainLabel } from "../widgets/plot.js";
import { createBands } from "./bands.js";
import { bandTraces, dottedTraces, outlineTrace, totalsOf } from "./plot-traces.js";

/**
 * @typedef {object} PlotRequest
 * @property {ProfileNames & { allocator: string }} names
 * @property {readonly number[]} range The start and the end of the time that is shown.
 * @property {readonly number[] | null} whole All the time, if the chart begins zoomed in on its busy stretch.
 * @property {number | null} limit
 * @property {number | null} marked The moment whose blocks are listed.
 * @property {boolean} isPeak Whether that is the peak.
 * @property {ProfileStep[]} steps
 * @property {string} theme A change of theme draws it again.
 */
/**
 * What the chart shows, for its legend.
 * @typedef {object} PlotContents
 * @property {Bands} bands The same object for as long as they are the same.
 * @property {string[]} visible The bands that hold anything in the time that is shown.
 * @property {string[]} dotted The names of the dotted lines.
 */
/** @typedef {{ shapes: Partial<Plotly.Shape>[], annotations: Partial<Plotly.Annotations>[] }} Marks */

/** Steps are named up to the first number, and have a line each up to the second. */
const MOST_NAMED_STEPS = 16;
const MOST_MARKED_STEPS = 96;
/** A limit further above the peak than this would flatten the chart. */
const NEAR_LIMIT = 2.5;
/** The chart asks for a point for every so many pixels, and for at least the second number. */
const PIXELS_PER_POINT = 2;
const FEWEST_POINTS = 16;
/** @type {Marks} */
const NO_MARKS = { shapes: [], annotations: [] };
/** @type {Partial<Plotly.LayoutAxis>} */
const FRAGMENTATION_AXIS = {
  overlaying: "y",
  side: "right",
  range: [0, 1],
  fixedrange: true,
  tickformat: ".0%",
  tickmode: "array",
  tickvals: [0, 0.5, 1],
  showgrid: false,
  zeroline: false,
};

/**
 * @param {number} x
 * @param {Plotly.Shape["line"]} line
 * @returns {Partial<Plotly.Shape>}
 */
const uprightLine = (x, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line });

/**
 * @param {number} x
 * @param {string} text
 * @returns {Partial<Plotly.Annotations>}
 */
const labelAbove = (x, text) => ({
  x,
  yref: "paper",
  y: 1,
  text,
  xanchor: "left",
  yanchor: "bottom",
  showarrow: false,
});

/**
 * A line where each step begins, and its name, as far as there is room.
 * @param {PlotRequest} request
 * @param {Units} units
 * @returns {Marks}
 */
function stepMarks({ steps, range: [start, end] }, units) {
  const shown = steps.filter((step) => step.end_ns > start && step.start_ns < end);
  if (steps.length < 2 || shown.length > MOST_MARKED_STEPS) return NO_MARKS;
  const named = shown.length > MOST_NAMED_STEPS ? [] : shown;
  const edge = colour("edge");
  return {
    shapes: shown.map((step) => uprightLine(step.start_ns / units.ns, { color: edge, width: 1, dash: "dot" })),
    annotations: named.map((step) => labelAbove(Math.max(step.start_ns, start) / units.ns, plainLabel(step.name))),
  };
}

/**
 * The line at the moment whose blocks are listed.
 * @param {PlotRequest} request
 * @param {Units} units
 * @param {boolean} hasStepNames Whether the room above the chart is taken.
 * @returns {Marks}
 */
function momentMarks({ marked, isPeak, range: [start, end] }, units, hasStepNames) {
  if (marked === null || marked < start || marked > end) return NO_MARKS;
  const x = marked / units.ns;
  /** @type {Partial<Plotly.Annotations>} */
  const position = isPeak && hasStepNames ? { xanchor: "right", yanchor: "top", xshift: -1 } : { xanchor: "center" };
  const style = { font: { color: colour("text") }, bgcolor: colour("surface") };
  return {
    shapes: [uprightLine(x, { color: colour("text"), width: 1.5 })],
    annotations: [{ ...labelAbove(x, isPeak ? "peak" : "▼"), ...style, ...position }],
  };
}

/**
 * The line at the allocator's limit, if that is near.
 * @param {number | null} limit
 * @param {number} peak
 * @param {Units} units
 * @returns {Marks}
 */
function limitMarks(limit, peak, units) {
  if (limit === null || limit >= NEAR_LIMIT * peak) return NO_MARKS;
  const y = limit / units.bytes;
  const color = colour("bad");
  const text = `limit ${bytes(limit)}`;
  return {
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color, width: 1.5, dash: "dash" } }],
    annotations: [
      { xref: "paper", x: 1, y, text, xanchor: "right", yanchor: "top", showarrow: false, font: { color } },
    ],
  };
}

/**
 * @param {PlotRequest} request
 * @param {number} peak
 * @param {boolean} hasSecondAxis
 * @returns {PlotLayout}
 */
function layoutOf(request, peak, hasSecondAxis) {
  const { timeName, sizeName, ...units } = unitsOf(request, peak);
  const steps = stepMarks(request, units);
  const moment = momentMarks(request, units, steps.annotations.length > 0);
  const marks = [steps, moment, limitMarks(request.limit, peak, units)];
  const range = request.range.map((time) => time / units.ns);
  return {
    margin: { l: 64, r: hasSecondAxis ? 44 : 16, t: 22, b: 24 },
    hovermode: "x unified",
    hoverdistance: -1,
    xaxis: { range, autorange: false, ticksuffix: ` ${timeName}`, exponentformat: "none" },
    yaxis: { fixedrange: true, rangemode: "tozero", ticksuffix: ` ${sizeName}`, exponentformat: "none" },
    yaxis2: structuredClone(FRAGMENTATION_AXIS), // Plotly writes into what it is given.
    shapes: marks.flatMap(({ shapes }) => shapes),
    annotations: marks.flatMap(({ annotations }) => annotations),
  };
}

/**
 * The units of the two axes, with their names.
 * @param {PlotRequest} request
 * @param {number} peak
 */
function unitsOf({ range: [, end] }, peak) {
  const [timeName, ns] = timeUnit(end);
  const [sizeName, unitBytes] = byteUnit(peak);
  return { ns, bytes: unitBytes, timeName, sizeName };
}

/**
 * @param {AbortSignal} lifetime
 * @param {(contents: PlotContents) => void} onContents Is called whenever the chart is drawn.
 */
export function createMemoryPlot(lifetime, onContents) {
  /** @type {{ json: string, bands: Bands } | null} */
  let known = null;
  /** @type {{ unitNs: number, times: number[], whole: PlotRequest["whole"] }} What clicks and zooms refer to. */
  let drawn = { unitNs: 1, times: [], whole: null };
  const chart = el("div", { class: "memory-plot" });

  /** @param {Plotly.PlotMouseEvent} event */
  function onClick({ points: [point] }) {
    const isOnOutline = !point.data.name;
    url.set({
      at: isOnOutline ? drawn.times[point.pointIndex] : Math.round(Number(point.x) * drawn.unitNs),
      block: null,
    });
  }

  /** @param {Zoom} zoom */
  function onZoom({ x }) {
    const range = x ? x.map((time) => Math.round(time * drawn.unitNs)) : drawn.whole;
    url.adjust({ t: range?.join() });
  }
  const drawPlot = createPlot(chart, lifetime, onZoom, { click: onClick });

  /**
   * @param {PlotRequest} request
   * @param {AbortSignal} signal
   */
  async function loadAndDraw(request, signal) {
    const [start, end] = request.range;
    const width = Math.max(Math.floor(chart.clientWidth / PIXELS_PER_POINT), FEWEST_POINTS);
    const span = { start_ns: Math.floor(start), end_ns: Math.ceil(end) + 1, width };
    const stack = await get("memory/stack", { ...request.names, ...span }, signal);
    const totals = totalsOf(stack);
    const peak = Math.max(0, ...totals);
    const units = unitsOf(request, peak);
    drawn = { unitNs: units.ns, times: stack.time_ns, whole: request.whole };
    const json = JSON.stringify(stack.bands);
    if (known?.json !== json) known = { json, bands: createBands(stack.bands) };
    const { bands } = known;
    const dotted = dottedTraces(stack, units);
    const hasSecondAxis = dotted.some((trace) => trace.yaxis);
    onContents({ bands, visible: Object.keys(stack.layers), dotted: dotted.map(({ name }) => name ?? "") });
    const traces = [...bandTraces(stack, units, bands), outlineTrace(stack, totals, units), ...dotted];
    await drawPlot(traces, layoutOf(request, peak, hasSecondAxis), signal);
  }

  return { element: chart, update: whenChanged(lifetime, loadAndDraw) };
}

// Turns an allocator's use by layer into Plotly's traces: a band for each layer, their outline, and dotted lines.
/** @import { MemoryStack } from "#api" */
/** @import { Trace } from "../widgets/plot.js" */
/** @import { Bands } from "./bands.js" */
import { bytes, percent } from "../core/format.js";
import { colour } from "../core/theme.js";
import { plainLabel } from "../widgets/plot.js";

/** @typedef {{ ns: number, bytes: number }} Units What one unit of each axis stands for. */

/** A point's tooltip names this many layers. */
const LAYERS_IN_TOOLTIP = 4;

/**
 * A line that keeps its value until the next point.
 * @param {string} tone
 * @param {number} width
 * @returns {Trace["line"]}
 */
const steppedLine = (tone, width) => ({ shape: "hv", width, color: tone, simplify: false });

/**
 * All that is in use at each time.
 * @param {MemoryStack} stack
 */
export function totalsOf({ time_ns: times, layers }) {
  const levels = Object.values(layers);
  return times.map((_, point) => levels.reduce((sum, sizes) => sum + sizes[point], 0));
}

/**
 * The layers from the bottom up. They are stacked here, because Plotly would merge points of one time and lose peaks.
 * @param {MemoryStack} stack
 * @param {Units} units
 * @param {Bands} bands
 * @returns {Trace[]}
 */
export function bandTraces({ time_ns: times, layers }, units, bands) {
  const x = times.map((time) => time / units.ns);
  let heights = times.map(() => 0);
  return Object.entries(layers).map(([name, sizes], position) => {
    const tone = bands.colourOf(name);
    heights = heights.map((height, point) => height + sizes[point]);
    return {
      x,
      y: heights.map((height) => height / units.bytes),
      name,
      mode: "lines",
      fill: position === 0 ? "tozeroy" : "tonexty",
      fillcolor: tone,
      line: steppedLine(tone, 0),
      hoverinfo: "skip",
    };
  });
}

/**
 * The total at one point, and the layers that hold most of it.
 * @param {MemoryStack["layers"]} layers
 * @param {number} point
 * @param {number} total
 */
function tooltip(layers, point, total) {
  const largest = Object.entries(layers)
    .map(([name, sizes]) => ({ name, size: sizes[point] }))
    .filter(({ size }) => size > 0)
    .sort((a, b) => b.size - a.size)
    .slice(0, LAYERS_IN_TOOLTIP);
  const lines = largest.map(({ name, size }) => `${bytes(size)} ${plainLabel(name)}`);
  return [`<b>${bytes(total)}</b> in use`, ...lines].join("<br>");
}

/**
 * The line along the top of the bands, which has the tooltips. It is the only trace without a name.
 * @param {MemoryStack} stack
 * @param {number[]} totals
 * @param {Units} units
 * @returns {Trace}
 */
export function outlineTrace({ time_ns: times, layers }, totals, units) {
  return {
    x: times.map((time) => time / units.ns),
    y: totals.map((total) => total / units.bytes),
    text: totals.map((total, point) => tooltip(layers, point, total)),
    mode: times.length > 1 ? "lines" : "markers",
    line: steppedLine(colour("edge"), 0.5),
    hovertemplate: "%{text}<extra></extra>",
  };
}

/**
 * The fragmentation, on an axis of its own; or else the allocator's reports, if they were made at other times.
 * @param {MemoryStack} stack
 * @param {Units} units
 * @returns {Trace[]}
 */
export function dottedTraces({ time_ns: times, reported, fragmentation, fragmentation_ns: fragmentationNs }, units) {
  /** @type {(name: string, timesNs: number[], y: number[], text: string[]) => Trace} */
  const dotted = (name, timesNs, y, text) => ({
    name,
    x: timesNs.map((time) => time / units.ns),
    y,
    text,
    mode: "lines",
    line: { ...steppedLine(colour("text"), 1), dash: "dot" },
    hovertemplate: `%{text} ${name}<extra></extra>`,
  });
  if (fragmentation.length > 1) {
    return [{ ...dotted("fragmentation", fragmentationNs, fragmentation, fragmentation.map(percent)), yaxis: "y2" }];
  }
  const hasOwnTimes = reported.time_ns.length > 1 && reported.time_ns.join() !== times.join();
  if (fragmentation.length > 0 || !hasOwnTimes) return [];
  const sizes = reported.bytes.map((size) => size / units.bytes);
  return [dotted("reported by the allocator", reported.time_ns, sizes, reported.bytes.map(bytes))];
}

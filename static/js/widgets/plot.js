// Plotly, dressed in our theme.
/** @import * as Plotly from "plotly.js" */
import { loadScript } from "../core/api.js";
import { colour, fontFamily } from "../core/theme.js";

/** @typedef {Partial<Plotly.PlotData>} Trace */
/** @typedef {Partial<Plotly.Layout>} PlotLayout */
/** @typedef {{ x: number[] | null, y: number[] | null }} Zoom Each axis' range, or null if it shows everything. */
/**
 * @typedef {object} PlotEvents
 * @property {(event: Plotly.PlotMouseEvent) => void} [click]
 * @property {(event: Plotly.PlotSelectionEvent | undefined) => void} [selected]
 */

export const PLOTLY = "static/vendor/plotly/plotly-basic.min.js";
/** @type {Partial<Plotly.Config>} The cloud upload button is on unless it is turned off. */
const CONFIG = {
  displayModeBar: false,
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  doubleClick: "autosize",
};
/** Plotly gets this long to finish a drag before the plot is drawn again. */
const AFTER_DRAG_MS = 50;

/**
 * Escapes text for a label, which Plotly reads as a small HTML and as a template.
 * @param {string} text
 */
export const plainLabel = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

/**
 * @param {Partial<Plotly.LayoutAxis>} [settings]
 * @returns {Partial<Plotly.LayoutAxis>}
 */
const themedAxis = (settings) => ({
  gridcolor: colour("grid"),
  linecolor: colour("line"),
  zeroline: false,
  automargin: true,
  ticklabelstandoff: 4,
  spikecolor: colour("edge"),
  spikethickness: -1,
  ...settings,
});

/**
 * @param {PlotLayout} layout
 * @returns {PlotLayout}
 */
const themedLayout = (layout) => ({
  margin: { l: 48, r: 14, t: 14, b: 28 },
  font: { family: fontFamily(), size: 11, color: colour("muted") },
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  hoverlabel: {
    bgcolor: colour("surface"),
    bordercolor: colour("line"),
    font: { color: colour("text"), size: 11 },
    namelength: -1,
  },
  showlegend: false,
  ...layout,
  // If the last label could widen the margin, the plot's width would depend on the widths that it had before.
  // @ts-expect-error: Plotly also takes the sides to adjust, which its types leave out.
  xaxis: themedAxis({ automargin: "height", ...layout.xaxis }),
  yaxis: themedAxis(layout.yaxis),
});

/** Resolves soon after the pointer that is down is let go. */
function endOfDrag() {
  return new Promise((resolve) => {
    const listening = new AbortController();
    function onRelease() {
      listening.abort();
      setTimeout(resolve, AFTER_DRAG_MS);
    }
    addEventListener("pointerup", onRelease, { signal: listening.signal });
    addEventListener("pointercancel", onRelease, { signal: listening.signal });
  });
}

/** @param {Partial<Plotly.LayoutAxis>} axis */
const zoomedRange = ({ autorange, range }) => (autorange || !range ? null : [...range]);

/**
 * @param {Plotly.PlotlyHTMLElement} plot
 * @param {(zoom: Zoom) => void} onZoom
 * @param {PlotEvents} events
 */
function listen(plot, onZoom, { click, selected }) {
  if (click) plot.on("plotly_click", click);
  if (selected) plot.on("plotly_selected", selected);
  plot.on("plotly_relayout", (change) => {
    const movesAnAxis = Object.keys(change).some((name) => /^[xy]axis/.test(name));
    if (movesAnAxis) onZoom({ x: zoomedRange(plot.layout.xaxis), y: zoomedRange(plot.layout.yaxis) });
  });
}

/**
 * Returns a function that draws a plot into an element. Plotly is loaded when the first plot is drawn.
 * @param {HTMLElement} element
 * @param {AbortSignal} lifetime
 * @param {(zoom: Zoom) => void} onZoom Gets the ranges that the user dragged out.
 * @param {PlotEvents} [otherEvents]
 * @returns {(traces: Trace[], layout: PlotLayout, signal: AbortSignal) => Promise<void>}
 */
export function createPlot(element, lifetime, onZoom, otherEvents = {}) {
  let isDrawn = false;
  let lastDrag = Promise.resolve();
  element.addEventListener("pointerdown", () => (lastDrag = endOfDrag()), { capture: true });

  const resizes = new ResizeObserver(() => {
    if (isDrawn && element.offsetWidth) window.Plotly.Plots.resize(element);
  });
  resizes.observe(element);
  lifetime.addEventListener("abort", () => {
    resizes.disconnect();
    if (isDrawn) window.Plotly.purge(element);
    isDrawn = false;
  });

  return async (traces, layout, signal) => {
    await loadScript(PLOTLY);
    await lastDrag; // Drawing in the middle of a drag would cancel it.
    if (signal.aborted || lifetime.aborted) return;
    const plot = await window.Plotly.react(element, traces, themedLayout(layout), CONFIG);
    if (isDrawn || lifetime.aborted) return;
    isDrawn = true;
    listen(plot, onZoom, otherEvents);
  };
}

// One metric's chart. It loads only while on screen, and asks again for the range that the user zooms into.
/** @import { Zoom } from "../widgets/plot.js" */
/** @import { Series } from "./pairs.js" */
/** @import { ChartLine } from "./traces.js" */
import { post, whenChanged } from "../core/api.js";
import { debounce, el, keepEnd, setChildren, shellElement } from "../core/dom.js";
import { live } from "../core/live.js";
import { tensorBoardLink, timeSeries } from "../core/tensorboard.js";
import { theme } from "../core/theme.js";
import * as url from "../core/url.js";
import { createPlot } from "../widgets/plot.js";
import { drawLegend, drawLineStyles } from "./legend.js";
import { chartLayout, chartTraces, FEW_LINES } from "./traces.js";

/** @typedef {{ series: Series[], smoothing: number, isLog: boolean, zoom: Zoom, theme: string }} WantedChart */

/** The server thins a line to a number of columns: one a pixel within these bounds, or fewer in a crowd of runs. */
const FEWEST_COLUMNS = 100;
const MOST_COLUMNS = 2000;
const CROWDED_COLUMN_PIXELS = 3;
/** The digits that a zoomed range keeps in the URL. */
const ZOOM_DIGITS = 12;
const RESIZE_REST_MS = 50;

/**
 * The URL parameters of a chart's zoom. A y range means something else on a log scale, so each scale keeps its own.
 * @param {string} tag
 */
const zoomParameters = (tag) => ({ x: `x.${tag}`, y: url.get("log") === null ? `y.${tag}` : `logy.${tag}` });

/** @param {string} tag */
function zoomOf(tag) {
  const parameters = zoomParameters(tag);
  return { x: url.getNumbers(parameters.x, 2), y: url.getNumbers(parameters.y, 2) };
}

/**
 * @param {string} tag
 * @param {Zoom} zoom
 */
function setZoom(tag, { x, y }) {
  const parameters = zoomParameters(tag);
  const text = (/** @type {number[] | null} */ range) =>
    range?.map((end) => Number(end.toPrecision(ZOOM_DIGITS))).join();
  url.adjust({ [parameters.x]: text(x), [parameters.y]: text(y) });
}

/**
 * @param {WantedChart} wanted
 * @param {number} pixels The chart's width.
 * @param {AbortSignal} signal
 * @returns {Promise<ChartLine[]>}
 */
async function fetchLines({ series, smoothing, zoom }, pixels, signal) {
  const columns = series.length > FEW_LINES ? Math.round(pixels / CROWDED_COLUMN_PIXELS) : pixels;
  const width = Math.min(Math.max(columns, FEWEST_COLUMNS), MOST_COLUMNS);
  /** @type {[number, number] | null} */
  const steps = zoom.x && [Math.min(...zoom.x), Math.max(...zoom.x)];
  const requests = [...Map.groupBy(series, ({ tag }) => tag)].map(async ([tag, ofTag]) => {
    const runs = ofTag.map(({ run }) => run);
    const { lines } = await post("scalars/chart", { tag, runs, width, smoothing, steps }, signal);
    return lines.map((line) => ({ ...ofTag[runs.indexOf(line.run)], ...line }));
  });
  return (await Promise.all(requests)).flat();
}

/**
 * Tells `onChange` whether an element is on screen or nearly so, whenever that changes.
 * @param {HTMLElement} element
 * @param {AbortSignal} lifetime
 * @param {(isVisible: boolean) => void} onChange
 */
function watchVisibility(element, lifetime, onChange) {
  const options = { root: shellElement("view"), rootMargin: "200px" };
  const observer = new IntersectionObserver((entries) => onChange(entries[entries.length - 1].isIntersecting), options);
  observer.observe(element);
  lifetime.addEventListener("abort", () => observer.disconnect());
}

/**
 * @param {string} tag
 * @param {AbortSignal} lifetime
 */
export function createChart(tag, lifetime) {
  const reset = el("button", { hidden: true, onclick: () => setZoom(tag, { x: null, y: null }) }, "Reset zoom");
  const link = tensorBoardLink(timeSeries({ tags: [tag] }), { class: "button" }, "↗");
  const lineStyles = el("span", { class: "line-styles" });
  const header = el("header", {}, keepEnd(tag, "h2"), lineStyles, reset, link);
  const plot = el("div", { class: "plot" });
  const footer = el("footer");
  const element = el("section", { class: "chart", "data-tag": tag }, header, plot, footer);
  const draw = createPlot(plot, lifetime, (zoom) => setZoom(tag, zoom));

  const load = whenChanged(lifetime, async (/** @type {WantedChart} */ wanted, signal) => {
    const lines = await fetchLines(wanted, plot.clientWidth, signal);
    await draw(chartTraces(lines, wanted.smoothing > 0), chartLayout(lines, wanted.zoom, wanted.isLog), signal);
    setChildren(lineStyles, drawLineStyles(lines));
    setChildren(footer, drawLegend(lines, wanted.isLog));
  });

  /** @type {{ wanted: WantedChart, revision: string } | null} What to show once the chart is on screen. */
  let latest = null;
  let isVisible = false;
  function loadIfVisible() {
    if (isVisible && latest) load(latest.wanted, `${latest.revision} ${plot.clientWidth}`);
  }
  const resizes = new ResizeObserver(debounce(lifetime, loadIfVisible, RESIZE_REST_MS));
  resizes.observe(plot); // The lines are thinned for its width.
  lifetime.addEventListener("abort", () => resizes.disconnect());
  watchVisibility(element, lifetime, (visible) => {
    isVisible = visible;
    loadIfVisible();
  });

  return {
    element,
    /**
     * @param {Series[]} series
     * @param {number} smoothing
     * @param {boolean} isLog
     */
    update(series, smoothing, isLog) {
      const zoom = zoomOf(tag);
      reset.hidden = !zoom.x && !zoom.y;
      const choice = { runs: series.map(({ run }) => run), tags: series.map((line) => line.tag), smoothing };
      link?.setAttribute("href", timeSeries(choice).href);
      const wanted = { series, smoothing, isLog, zoom, theme: theme() };
      latest = { wanted, revision: series.map(({ run }) => live.runs.get(run)?.revision).join() };
      loadIfVisible();
    },
  };
}

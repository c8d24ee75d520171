// The Overview's scalars: a toolbar, and a chart for each metric of the ticked trainings.
/** @import { ChartedTraining } from "../shell/charted.js" */
/** @import { Series } from "./pairs.js" */
import { el, keyedList } from "../core/dom.js";
import { count, nameFilter, naturalOrder } from "../core/format.js";
import { live, trainingOf } from "../core/live.js";
import * as url from "../core/url.js";
import { canBeCharted } from "../shell/charted.js";
import { drawRecipes } from "../shell/empty.js";
import { searchBox, toggle } from "../widgets/controls.js";
import { createChart } from "./chart.js";
import { chartsOf } from "./pairs.js";

/** @typedef {"no scalars" | "no run ticked" | "no tag matches"} WhyNoCharts */

/** The most that the server accepts. */
const MOST_SMOOTHING = 0.999;
/** The charts follow the slider once it has rested for this long. */
const SLIDER_REST_MS = 80;
const LOSS_TAG = /loss|cross_entropy|cost/i;
/** What tells how a training runs rather than how well, such as `step_time_ms` and `global_step/sec`. */
const PACE_TAG = /_time_ms$|per_sec|\/sec$|learning_rate/i;
/** Keras logs each validation metric a second time, against the step. */
const REPEATED_TAG = /^evaluation_.+_vs_iterations$/;

/**
 * The slider for the URL's `smoothing`. Its `update` returns the weight.
 * @param {AbortSignal} lifetime
 */
function createSmoothing(lifetime) {
  const slider = el("input", { type: "range", min: 0, max: 0.99, step: 0.01, "aria-label": "Smoothing" });
  const putInUrl = url.writeAfterPause(lifetime, () => url.adjust({ smoothing: slider.value }), SLIDER_REST_MS);
  slider.addEventListener("input", putInUrl);
  const output = el("output");
  return {
    element: el("label", {}, "Smoothing", slider, output),
    update() {
      const [asked] = url.getNumbers("smoothing", 1) ?? [0];
      const weight = Math.min(Math.max(asked, 0), MOST_SMOOTHING);
      if (document.activeElement !== slider) slider.value = String(weight);
      output.textContent = weight.toFixed(2);
      return weight;
    },
  };
}

/**
 * The names of the charts that have a tag that passes the filter: the selected training's before the others, and in
 * both the losses first and the pace last.
 * @param {Map<string, Series[]>} charts
 * @param {string} filter
 */
function matchingCharts(charts, filter) {
  const passes = nameFilter(filter);
  const selected = trainingOf(url.get("run"))?.name;
  const matching = [...charts].filter(([, series]) => series.some(({ tag }) => passes(tag)));
  const ranked = matching.map(([name, series]) => ({
    name,
    isOthers: series.every((line) => line.training !== selected),
  }));
  ranked.sort(
    (a, b) =>
      Number(a.isOthers) - Number(b.isOthers) || rankOf(a.name) - rankOf(b.name) || naturalOrder(a.name, b.name),
  );
  return ranked.map(({ name }) => name);
}

/** @param {string} tag */
function rankOf(tag) {
  if (REPEATED_TAG.test(tag)) return 3;
  if (LOSS_TAG.test(tag)) return 0;
  return PACE_TAG.test(tag) ? 2 : 1;
}

/**
 * @param {number} runsWithScalars
 * @param {number} runsCharted
 * @returns {WhyNoCharts}
 */
function whyNoCharts(runsWithScalars, runsCharted) {
  if (runsWithScalars === 0) return "no scalars";
  return runsCharted === 0 ? "no run ticked" : "no tag matches";
}

/** @param {WhyNoCharts} why */
function drawNoCharts(why) {
  if (why === "no run ticked") return el("p", { class: "message muted" }, "Tick a training on the left to chart it.");
  if (why === "no tag matches") return el("p", { class: "message muted" }, "No tag matches the filter.");
  return el(
    "div",
    { class: "message", style: "padding-top:12px" },
    el("h1", {}, "No scalars"),
    el("p", {}, "A run needs to write them to an event file in the log directory:"),
    drawRecipes("scalars"),
  );
}

/** @param {AbortSignal} lifetime */
export function createScalars(lifetime) {
  const tagFilter = searchBox("Filter tags", "tag");
  const smoothing = createSmoothing(lifetime);
  const logScale = toggle("Log scale", "log");
  const summary = el("span", { class: "muted push" });
  const controls = [tagFilter.element, smoothing.element, logScale.element];
  const toolbar = el("div", { class: "toolbar scalar-tools" }, controls, summary);
  const grid = el("div", { class: "charts" });
  const explanation = el("div");

  /** @type {Map<string, ReturnType<typeof createChart>>} By tag. A chart is kept while the filter hides it. */
  const charts = new Map();
  /** @param {string} tag */
  function chartOf(tag) {
    const chart = charts.get(tag) ?? createChart(tag, lifetime);
    charts.set(tag, chart);
    return chart;
  }
  const elementOf = (/** @type {string} */ tag) => chartOf(tag).element;
  const showCharts = keyedList(
    grid,
    (tag) => tag,
    (tag) => tag,
    elementOf,
  );
  const explain = keyedList(
    explanation,
    (why) => why,
    (why) => why,
    drawNoCharts,
  );

  /** @param {ChartedTraining[]} charted */
  function update(charted) {
    const seriesByChart = chartsOf(charted);
    const tags = matchingCharts(seriesByChart, tagFilter.update());
    const weight = smoothing.update();
    const isLog = logScale.update();

    const withScalars = [...live.trainings.values()].filter(canBeCharted).length;
    const all = count(withScalars, "training");
    const shown = charted.length < withScalars ? `${charted.length} of ${all}` : all;
    summary.textContent = `${count(tags.length, "chart")} for ${shown}`;
    toolbar.hidden = withScalars === 0;

    showCharts(tags);
    for (const tag of tags) chartOf(tag).update(seriesByChart.get(tag) ?? [], weight, isLog);
    const staysEmpty = tags.length === 0 && live.unread_bytes === 0;
    explain(staysEmpty ? [whyNoCharts(withScalars, charted.length)] : []);
  }

  return { elements: [toolbar, grid, explanation], update };
}

// A chart of each step's length, split into its parts. A click or a drag chooses steps.
// A step's x is its position among the steps, since their names need not be numbers.
/** @import { ProfileStep } from "#api" */
/** @import { Unit } from "../core/format.js" */
/** @import { ProfileChoice, ProfileNames } from "../profile/choice.js" */
/** @import { PlotLayout } from "../widgets/plot.js" */
/** @import { Part } from "./parts.js" */
import { whenChanged } from "../core/api.js";
import { colourKey, el, setChildren } from "../core/dom.js";
import { microseconds, timeUnit } from "../core/format.js";
import { theme } from "../core/theme.js";
import { chooseSteps, stepRange } from "../profile/choice.js";
import { createPlot, plainLabel } from "../widgets/plot.js";
import { partsOf, traceOf } from "./parts.js";

const TICKS = 6;
/** A smaller part would round to 0%, and is left out of the legend. */
const LEAST_NAMED_SHARE = 0.005;

/**
 * The mean length of the chosen steps, and a legend with each part's share of them, the largest first.
 * @param {ProfileStep[]} chosen
 * @param {Part[]} parts
 */
function drawHeader(chosen, parts) {
  const totalUs = chosen.reduce((sum, step) => sum + step.duration_us, 0);
  const legend = parts
    .map((part) => ({ ...part, us: chosen.reduce((sum, step) => sum + step[part.field], 0) }))
    .filter(({ us }) => us >= LEAST_NAMED_SHARE * totalUs)
    .sort((a, b) => b.us - a.us)
    .map(({ name, colour, us }) => colourKey(colour, `${Math.round((100 * us) / (totalUs || 1))}% ${name}`));
  const meanUs = totalUs / (chosen.length || 1);
  return [el("h2", { title: "Elapsed time, the mean of the chosen steps" }, `Step ${microseconds(meanUs)}`), legend];
}

/**
 * A frame around each unbroken row of the steps at these positions.
 * @param {number[]} positions Ascending.
 * @returns {PlotLayout["shapes"]}
 */
function framesAround(positions) {
  const chosen = new Set(positions);
  const lasts = positions.filter((position) => !chosen.has(position + 1));
  const firsts = positions.filter((position) => !chosen.has(position - 1));
  const line = { color: "#5b8def", width: 1 };
  return firsts.map((first, index) => {
    const [x0, x1] = [first - 0.5, lasts[index] + 0.5];
    return { type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: "rgba(91,141,239,0.16)", line };
  });
}

/**
 * @param {ProfileStep[]} steps
 * @param {Unit} unit
 * @param {number[]} framed The positions of the steps to frame.
 * @returns {PlotLayout}
 */
function layoutOf(steps, [unitName], framed) {
  const stepsPerTick = Math.ceil(steps.length / TICKS);
  const tickvals = [...steps.keys()].filter((position) => position % stepsPerTick === 0);
  const ticktext = tickvals.map((position) => plainLabel(steps[position].name));
  return {
    margin: { l: 8, r: 2, t: 6, b: 20 },
    barmode: "stack",
    dragmode: "select",
    selectdirection: "h",
    selections: [],
    hovermode: "closest",
    xaxis: { tickvals, ticktext, tickangle: 0, range: [-0.5, steps.length - 0.5], showgrid: false, fixedrange: false },
    yaxis: { ticksuffix: ` ${unitName}`, nticks: 4, rangemode: "tozero", fixedrange: true },
    shapes: framesAround(framed),
  };
}

/** @param {AbortSignal} lifetime */
export function createStepChart(lifetime) {
  const header = el("header");
  const plot = el("div", { class: "steps-plot" });
  const element = el("section", { "aria-label": "Step times" }, header, plot);
  /** @type {ProfileStep[]} */
  let steps = [];

  /**
   * Chooses the steps between some places on the x axis.
   * @param {number[]} xs
   */
  function chooseBetween(xs) {
    const first = Math.max(Math.round(Math.min(...xs)), 0);
    const last = Math.min(Math.round(Math.max(...xs)), steps.length - 1);
    if (first <= last) chooseSteps(stepRange(steps, first, last));
  }

  const ignoreZoom = () => {};
  const drawPlot = createPlot(plot, lifetime, ignoreZoom, {
    click: ({ points }) => chooseBetween([Number(points[0].x)]),
    selected(selection) {
      if (selection?.range) chooseBetween(selection.range.x);
    },
  });

  /**
   * @param {{ names: ProfileNames, chosen: number[], choice: string | null, theme: string }} wanted The names
   *   and the theme are here so that a change of either draws the chart again.
   * @param {AbortSignal} signal
   */
  async function draw({ chosen, choice }, signal) {
    const chosenSteps = chosen.map((position) => steps[position]);
    const parts = partsOf(steps);
    setChildren(header, drawHeader(chosenSteps, parts));
    const longestNs = steps.reduce((longest, step) => Math.max(longest, step.duration_us * 1000), 0);
    const unit = timeUnit(longestNs);
    const titles = steps.map(({ name }) => `Step ${name}`);
    const traces = parts.map((part) => traceOf(steps, titles, part, unit));
    await drawPlot(traces, layoutOf(steps, unit, choice === null ? [] : chosen), signal);
  }
  const drawIfChanged = whenChanged(lifetime, draw);

  return {
    element,
    /** @param {ProfileChoice} choice */
    update({ names, version, about, steps: choice }) {
      steps = about.steps;
      element.hidden = steps.length === 0;
      if (steps.length) drawIfChanged({ names, chosen: about.chosen_steps, choice, theme: theme() }, version);
    },
  };
}

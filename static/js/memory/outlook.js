// The tab "Growth and batch": whether memory grows from step to step, and how large a batch would fit.
/** @import { LeakingOp, MemoryGrowth } from "#api" */
/** @import { GetParameters } from "#routes" */
/** @import { CreatePane } from "../widgets/controls.js" */
/** @import { PlotLayout, Trace } from "../widgets/plot.js" */
/** @import { AllocatorState } from "./view.js" */
import { ApiError, get, whenChanged } from "../core/api.js";
import { el, setChildren, tableRow } from "../core/dom.js";
import { bytes, byteUnit, parseNumber } from "../core/format.js";
import { colour, theme } from "../core/theme.js";
import * as url from "../core/url.js";
import { linkHere } from "../widgets/controls.js";
import { createPlot, plainLabel } from "../widgets/plot.js";
import { tensorText } from "./ops.js";

/**
 * A text box whose value lives in the URL.
 * @param {string} title
 * @param {string} parameter
 */
function textField(title, parameter) {
  const input = el("input", { type: "text", size: 9, "aria-label": title });
  input.addEventListener("input", () => url.adjust({ [parameter]: input.value || null }));
  /** Shows the URL's value, and returns it. */
  function update() {
    const text = url.get(parameter) ?? "";
    if (input.value !== text) input.value = text;
    return input.value.trim() || null;
  }
  return { input, update, element: el("label", {}, title, input) };
}

/** @param {LeakingOp} op */
function leakingOpRow(op) {
  const link = linkHere({ node: op.op }, {}, op.op);
  return tableRow([`+${bytes(op.bytes_per_step)} a step`, link, tensorText(op)]);
}

/**
 * The chart of the least that was in use in each step.
 * @param {MemoryGrowth} growth
 * @returns {{ trace: Trace, layout: PlotLayout }}
 */
function floorChart({ leaks, steps, floor_bytes: sizes }) {
  const [unitName, unitBytes] = byteUnit(sizes.reduce((a, b) => Math.max(a, b)));
  return {
    trace: {
      x: steps.map(plainLabel),
      y: sizes.map((size) => size / unitBytes),
      text: sizes.map(bytes),
      mode: "lines+markers",
      line: { color: colour(leaks ? "bad" : "accent") },
      hovertemplate: "Step %{x}: <b>%{text}</b><extra></extra>",
    },
    layout: {
      xaxis: { type: "category", fixedrange: true, nticks: 16 },
      yaxis: { fixedrange: true, rangemode: "tozero", ticksuffix: ` ${unitName}` },
    },
  };
}

/**
 * The verdict on growth, and the card with its chart and the ops that keep memory.
 * @param {AbortSignal} lifetime
 */
function createGrowth(lifetime) {
  const verdict = el("h1", { class: "verdict" });
  const chart = el("div", { class: "growth-plot" });
  const opTable = el("table", { class: "plain-table" });
  const card = el("section", { class: "card" }, el("h2", {}, "The least in use in each step"), chart, opTable);
  const drawPlot = createPlot(chart, lifetime, () => {});

  /**
   * @param {{ growth: MemoryGrowth, theme: string }} wanted A change of theme draws it again.
   * @param {AbortSignal} signal
   */
  async function draw({ growth }, signal) {
    verdict.classList.toggle("bad", growth.leaks === true);
    verdict.classList.toggle("good", growth.leaks === false);
    verdict.textContent = growth.message;
    card.hidden = growth.floor_bytes.length < 2;
    setChildren(opTable, growth.ops.map(leakingOpRow));
    if (card.hidden) return;
    const { trace, layout } = floorChart(growth);
    await drawPlot([trace], layout, signal);
  }
  return { elements: [verdict, card], update: whenChanged(lifetime, draw) };
}

/** @param {number | null} number */
const isBatchSize = (number) => number !== null && Number.isInteger(number) && number > 0;

/**
 * The card that asks for a memory size, and shows the batch that fits in it.
 * @param {AbortSignal} lifetime
 */
function createBatchCard(lifetime) {
  const memory = textField("Memory", "fit");
  const batch = textField("This profile's batch", "batch");
  const estimate = el("div", { role: "status" });
  const fields = el("div", { class: "toolbar" }, memory.element, batch.element);
  /** @param {string} message */
  const warn = (message) => setChildren(estimate, el("p", { class: "warning" }, message));

  /**
   * @param {{ wanted: GetParameters<"memory/batch">, batchText: string | null }} question
   * @param {AbortSignal} signal
   */
  async function loadEstimate({ wanted, batchText }, signal) {
    const batchSize = parseNumber(batchText);
    if (batchText !== null && !isBatchSize(batchSize)) {
      warn(`“${batchText}” is no batch size. Write a whole number, like 32.`);
      return;
    }
    try {
      const found = await get("memory/batch", { ...wanted, batch_size: batchSize }, signal);
      memory.input.placeholder = found.memory_bytes ? bytes(found.memory_bytes) : "e.g. 8 GiB";
      batch.input.placeholder = String(found.batch_size ?? "");
      setChildren(estimate, el("p", {}, el("b", {}, found.message)), el("p", { class: "muted" }, found.assumption));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      warn(error.message);
    }
  }
  const load = whenChanged(lifetime, loadEstimate);

  return {
    element: el("section", { class: "card" }, el("h2", {}, "A batch that fits"), fields, estimate),
    /** @param {AllocatorState} state */
    update({ choice, allocator }) {
      const wanted = { ...choice.names, allocator: allocator.name, steps: choice.steps, fit: memory.update() };
      load({ wanted, batchText: batch.update() }, choice.version);
    },
  };
}

/** @type {CreatePane<AllocatorState>} */
export function createOutlook(root, lifetime) {
  const growth = createGrowth(lifetime);
  const batchCard = createBatchCard(lifetime);
  root.append(el("div", { class: "report" }, growth.elements, batchCard.element));
  return (state) => {
    growth.update({ growth: state.allocator.growth, theme: theme() });
    batchCard.update(state);
  };
}
